/* SPDX-License-Identifier: GPL-2.0-only */
/* Which tasks and functions an instance traces, where `record` has asked for less or more than all
 * tasks' events. */
#pragma once

#include "consumerd/sources/ftrace/instance/events.h"

#define ND_COPY_MARKERS_OPTION "options/copy_trace_marker"

/* Before the events are enabled. It may give some of them a filter. */
int nd_ftrace_scope_set(struct tracefs_instance *instance, struct nd_ftrace_events *events,
			const struct nd_ftrace_settings *settings, struct nd_error *err);

/* ftrace knows tasks by their numbers in that one. */
bool nd_is_in_machine_pid_namespace(void);
