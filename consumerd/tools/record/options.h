/* SPDX-License-Identifier: GPL-2.0-only */
/* What `numadrain record` was asked to do. */
#pragma once

#include "config/flight.h"
#include "consumerd/tools/record/rings.h"

#include <stdbool.h>

/* Strings point into argv. */
struct nd_record_options {
	bool help;
	const char *config; /* NULL: the usual places */
	const char *output; /* NULL: a new folder in the current one */
	const char **patterns;
	size_t pattern_count;		  /* 0 if only the kernel is traced */
	uint64_t contexts;		  /* bit N is the lttng_event_context_type N */
	struct nd_rings rings;		  /* a 0 is left to nd_rings_choose */
	struct nd_ftrace_settings ftrace; /* without an output */
	const char *last_kernel_events;
	bool has_ftrace_options;
	struct nd_flight_settings flight; /* without an output or sessions */
	char **command;
};
