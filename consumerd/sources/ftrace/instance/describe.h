/* SPDX-License-Identifier: GPL-2.0-only */
/* Gathers what the kernel says of its events, for a trace.dat. The calls block. */
#pragma once

#include "consumerd/formats/dat/description.h"
#include "consumerd/sources/ftrace/instance/instance.h"

struct nd_ftrace_descriptions {
	struct nd_dat_description current; /* it has no task names, and belongs to no chunk */
	char *modules;	/* whose symbols it has: a line of name and address for each */
	bool has_grown; /* since the last refresh */
	uint64_t max_symbols_size;
};

/* Deinit after a failure too. */
int nd_ftrace_descriptions_init(struct nd_ftrace_descriptions *descriptions,
				const struct nd_ftrace_instance *instance, const char *clock,
				struct nd_error *err);

/* For a new chunk: forgets the modules that have gone. After a failure, they may stay. */
int nd_ftrace_descriptions_refresh(struct nd_ftrace_descriptions *descriptions,
				   const struct nd_ftrace_events *events, struct nd_error *err);

bool nd_ftrace_descriptions_lack_module(const struct nd_ftrace_descriptions *descriptions);

/* Takes in the modules and events that are new. Returns the lines that tell an open chunk of them
 * (description.h), for the caller to free; or NULL. */
char *nd_ftrace_descriptions_add_new(struct nd_ftrace_descriptions *descriptions,
				     struct nd_ftrace_events *events, struct nd_error *err);

void nd_ftrace_descriptions_deinit(struct nd_ftrace_descriptions *descriptions);
