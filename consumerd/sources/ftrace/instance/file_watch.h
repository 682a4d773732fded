/* SPDX-License-Identifier: GPL-2.0-only */
/* Watches an instance's files with inotify. That reports a change at once, even one that leaves
 * nothing for an audit to find: tracing turned off and on again, rings cleared, or a second reader
 * taking events away. */
#pragma once

#include "consumerd/sources/ftrace/instance/audit.h"

struct nd_file_watch {
	int fd; /* readable once something has happened; negative without inotify */
	struct nd_file_watch_file *files; /* by watch descriptor */
	size_t count;
};

/* Call after our own readers have opened the pipes. After a failure, the watches already added
 * work, and deinit is still needed. */
int nd_file_watch_init(struct nd_file_watch *file_watch, const struct nd_ftrace_instance *instance,
		       struct nd_error *err);
void nd_file_watch_deinit(struct nd_file_watch *file_watch);

/* For when the instance has gained events. */
int nd_file_watch_add_events(struct nd_file_watch *file_watch,
			     const struct nd_ftrace_instance *instance, struct nd_error *err);

/* Adds what has happened since the last time, our own writes included. */
void nd_file_watch_take(struct nd_file_watch *file_watch, struct nd_ftrace_findings *findings);

/* Whether somebody else had a pipe open, at the last `take`. */
bool nd_file_watch_has_reader(const struct nd_file_watch *file_watch);
