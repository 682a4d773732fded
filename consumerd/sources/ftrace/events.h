/* SPDX-License-Identifier: GPL-2.0-only */
/* Which of the kernel's events the patterns mean. */
#pragma once

#include "config/ftrace.h"
#include "consumerd/sources/ftrace/access.h"

struct nd_ftrace_event {
	const char *system, *name;
	const char *filter; /* may be NULL */
};

struct nd_ftrace_events {
	struct nd_ftrace_event *items; /* by system */
	size_t count;
	char *text;
};

/* Fails for a pattern that matches nothing. It borrows the filters. Deinit after a failure too. */
int nd_ftrace_events_find(struct nd_ftrace_events *events,
			  const struct nd_ftrace_settings *settings, struct nd_error *err);
void nd_ftrace_events_deinit(struct nd_ftrace_events *events);

int nd_ftrace_events_enable(const struct nd_ftrace_events *events,
			    struct tracefs_instance *instance, struct nd_error *err);
