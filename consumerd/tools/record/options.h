/* SPDX-License-Identifier: GPL-2.0-only */
/* What `numadrain record` was asked to do. */
#pragma once

#include "common/list.h"
#include "config/flight.h"
#include "consumerd/tools/record/rings.h"

#include <stdbool.h>

/* Strings point into argv. */
struct nd_record_options {
	const char *config;		  /* NULL: the usual places */
	const char *output;		  /* NULL: a new folder in the current one */
	nd_words patterns;		  /* none if only the kernel is traced */
	uint64_t contexts;		  /* bit N is the lttng_event_context_type N */
	struct nd_rings rings;		  /* a 0 is left to nd_rings_choose */
	struct nd_ftrace_settings ftrace; /* without an output */
	const char *last_kernel_events;
	struct nd_flight_settings flight; /* without an output or sessions */
	char **command;
};
