/* SPDX-License-Identifier: GPL-2.0-only */
/* Resolves event patterns to the kernel's events. */
#pragma once

#include "config/ftrace.h"
#include "consumerd/sources/ftrace/instance/access.h"

#define ND_STACK_TRIGGER "stacktrace"

struct nd_ftrace_event {
	const char *system, *name;
	const char *filter; /* may be NULL */
	char *shown_filter; /* as the kernel shows that */
	bool has_stack;
	bool is_new;  /* it was enabled after the start, and its format has not been read since */
	bool is_gone; /* with its module */
};

struct nd_ftrace_events {
	struct nd_ftrace_event *items; /* by system */
	size_t count;
	char **texts; /* copies of available_events, into which the names point */
	size_t text_count;
	char own_filter[64]; /* that leaves out numadrain's threads */
};

/* Fails for a pattern that matches nothing. It borrows the filters. Deinit after a failure too. */
int nd_ftrace_events_find(struct nd_ftrace_events *events,
			  const struct nd_ftrace_settings *settings, struct nd_error *err);
void nd_ftrace_events_deinit(struct nd_ftrace_events *events);

/* Adds the events that have appeared and match the patterns. Does not enable them. */
int nd_ftrace_events_add_new(struct nd_ftrace_events *events,
			     const struct nd_ftrace_settings *settings, struct nd_error *err);

bool nd_ftrace_events_have(const struct nd_ftrace_events *events,
			   const struct nd_ftrace_event *event);

int nd_ftrace_event_set_filter(struct nd_ftrace_event *event, struct tracefs_instance *instance,
			       struct nd_error *err);
int nd_ftrace_events_enable(struct nd_ftrace_events *events, struct tracefs_instance *instance,
			    struct nd_error *err);
