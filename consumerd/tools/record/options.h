/* SPDX-License-Identifier: GPL-2.0-only */
/* What `numadrain record` was asked to do. */
#pragma once

#include "common/list.h"
#include "config/flight.h"
#include "consumerd/tools/record/rings.h"

#include <lttng/event.h>
#include <stdbool.h>
#include <sys/types.h>

#define ND_THREAD_CONTEXTS                                                 \
	(1U << LTTNG_EVENT_CONTEXT_VPID | 1U << LTTNG_EVENT_CONTEXT_VTID | \
	 1U << LTTNG_EVENT_CONTEXT_PROCNAME)

enum nd_agent {
	ND_AGENT_PYTHON,
	ND_AGENT_JUL,
	ND_AGENT_LOG4J,
	ND_AGENT_COUNT
};

/* Strings point into argv. */
struct nd_record_options {
	const char *config; /* NULL: the usual places */
	const char *output; /* NULL: a new folder in the current one */
	bool has_user_space;
	nd_words patterns;
	nd_words loggers[ND_AGENT_COUNT]; /* patterns */
	bool names_loggers;		  /* the user did */
	uint64_t contexts;		  /* bit N is the lttng_event_context_type N */
	struct nd_rings rings;		  /* a 0 is left to nd_rings_choose */
	struct nd_ftrace_settings ftrace; /* without an output */
	const char *last_kernel_events;
	struct nd_flight_settings flight; /* without an output or sessions */
	char **command;			  /* NULL for programs that run already */
	ND_LIST(pid_t) pids;		  /* without these either, the whole machine */
	bool only_command;
	uint64_t duration, max_size; /* 0 for no limit */
};
