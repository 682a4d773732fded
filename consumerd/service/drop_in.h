/* SPDX-License-Identifier: GPL-2.0-only */
/* The process that lttng-sessiond starts in place of lttng-consumerd: an engine that serves that
 * one session daemon until it goes. */
#pragma once

#include "common/error.h"
#include "consumerd/engine/plan.h"
#include "consumerd/sources/lttng/protocol.h"

struct nd_drop_in_options {
	enum nd_lttng_domain domain;
	const char *command_path;
	const char *group;
	int error_socket; /* borrowed */
};

/* Returns once every file is finished. Call it before starting any thread. */
int nd_drop_in_run(const struct nd_drop_in_options *options, const struct nd_plan *plan,
		   struct nd_error *err);
