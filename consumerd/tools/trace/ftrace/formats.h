/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns ftrace records into events, by the kernel's descriptions of their fields. */
#pragma once

#include "consumerd/formats/dat/records.h"
#include "consumerd/tools/trace/event.h"
#include "consumerd/tools/trace/selection.h"

#include <stdint.h>

struct nd_ftrace_formats;

/* `header_page` is the text of events/header_page. NULL if that makes no sense. */
struct nd_ftrace_formats *nd_ftrace_formats_new(const char *header_page, bool big_endian,
						const struct nd_selection *selection);
void nd_ftrace_formats_free(struct nd_ftrace_formats *formats);

struct nd_ftrace_machine nd_ftrace_formats_machine(const struct nd_ftrace_formats *formats);

/* A format that cannot be parsed adds nothing. */
void nd_ftrace_formats_add_event(struct nd_ftrace_formats *formats, const char *system,
				 const char *format);

/* These replace earlier names of the same tasks. */
void nd_ftrace_formats_add_task_names(struct nd_ftrace_formats *formats,
				      const char *saved_cmdlines);

/* True if the record's task has a name. */
bool nd_ftrace_formats_know_task(struct nd_ftrace_formats *formats, struct nd_ftrace_record record);

/* These two take ownership of the text, which is from malloc. */
void nd_ftrace_formats_take_symbols(struct nd_ftrace_formats *formats, char *kallsyms);
void nd_ftrace_formats_take_strings(struct nd_ftrace_formats *formats, char *printk_formats);

/* Sets the event's name and fields. Returns 1, or 0 if its name is not selected; -ENOENT if its
 * type has no format, or -EBADMSG if the record does not fit that. */
int nd_ftrace_decode(struct nd_ftrace_formats *formats, struct nd_ftrace_record record,
		     struct nd_event *event);

/* If the record is the stack of that event, which has fields, adds it to the event's context. */
bool nd_ftrace_join_stack(struct nd_ftrace_formats *formats, struct nd_ftrace_record record,
			  struct nd_event *event);

/* tasks.c: the names of tasks, by pid. */

/* Starts as zeros. */
struct nd_tasks {
	void *by_pid; /* for tsearch */
};

/* Takes lines of "PID NAME". A later name replaces an earlier one. */
void nd_tasks_learn(struct nd_tasks *tasks, const char *saved_cmdlines);

/* NULL if it is not known. The name lasts until the next nd_tasks_learn. */
const char *nd_tasks_find(const struct nd_tasks *tasks, int32_t pid);

void nd_tasks_deinit(struct nd_tasks *tasks);
