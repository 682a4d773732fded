/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the names of the tasks that have had events. The kernel's table, saved_cmdlines, may hold
 * as few as 128, and resizing it would empty it for every tracer. So task events go to a small
 * separate instance, which is read when the table has overflowed.
 *
 * Threads: one at a time. The calls block. */
#pragma once

#include "consumerd/formats/dat/description.h"
#include "consumerd/sources/ftrace/instance/instance.h"

#include <stdint.h>
#include <stdio.h>

struct nd_namer {
	struct nd_ftrace_instance instance;
	int pipe;    /* negative if it has no instance */
	char *table; /* as it was at the last reading */
};

#define ND_NAMER_INIT                                                               \
	{                                                                           \
		.instance = {.tracing_on_fd = -1, .free_buffer_fd = -1}, .pipe = -1 \
	}

/* Without a start, or after a failed one, it has only the kernel's table. */
int nd_namer_start(struct nd_namer *namer, const struct nd_plan *plan,
		   const struct nd_ftrace_instance *recording, struct nd_error *err);
void nd_namer_deinit(struct nd_namer *namer);

/* Lines of "PID NAME", of which later ones are newer, for all tasks that have had events since the
 * last time. The caller frees it. NULL on failure. */
char *nd_namer_read(struct nd_namer *namer, struct nd_error *err);

/* Prints "PID NAME" if `line`, from trace_pipe, has a task event. Modifies `line`. */
void nd_namer_translate(char *line, FILE *out);

/* recent_tasks.c: the names of the tasks that history may hold. The kernel keeps only its latest.
 */

/* Starts as zeros, but for `span`. */
struct nd_recent_tasks {
	uint64_t span; /* for which a name is kept, at least */
	struct nd_task_names older, newer;
	uint64_t newer_since;
};

/* `text` has lines of "PID NAME". */
void nd_recent_tasks_learn(struct nd_recent_tasks *tasks, const char *text, uint64_t now);

/* In the same form; the caller frees it. NULL without memory. */
char *nd_recent_tasks_text(const struct nd_recent_tasks *tasks);

void nd_recent_tasks_deinit(struct nd_recent_tasks *tasks);
