/* SPDX-License-Identifier: GPL-2.0-only */
/* Gathers what the kernel says of its events, for a trace.dat. The calls block. */
#pragma once

#include "consumerd/dat/description.h"
#include "consumerd/sources/ftrace/instance.h"

struct nd_ftrace_descriptions {
	struct nd_dat_description current; /* it has no task names, and belongs to no chunk */
	char *modules;			   /* that were loaded when the symbols were read */
};

/* Deinit after a failure too. */
int nd_ftrace_descriptions_init(struct nd_ftrace_descriptions *descriptions,
				const struct nd_ftrace_instance *instance, const char *clock,
				struct nd_error *err);

/* Reads the symbols again if modules have come or gone. After a failure, the old ones stay. */
int nd_ftrace_descriptions_refresh(struct nd_ftrace_descriptions *descriptions,
				   struct nd_error *err);

void nd_ftrace_descriptions_deinit(struct nd_ftrace_descriptions *descriptions);
