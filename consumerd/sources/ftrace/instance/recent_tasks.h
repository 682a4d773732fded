/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of the tasks that history may hold. The kernel keeps only its latest. */
#pragma once

#include "consumerd/formats/dat/task_names.h"

#include <stdint.h>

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
