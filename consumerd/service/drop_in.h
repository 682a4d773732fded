/* SPDX-License-Identifier: GPL-2.0-only */
/* The process that lttng-sessiond starts in place of lttng-consumerd. It is that session daemon's
 * keeper (docs/restarts.md). Its engine is the one on the control socket, or else a child. */
#pragma once

#include "common/error.h"
#include "consumerd/engine/placement/plan.h"
#include "consumerd/sources/lttng/wire/protocol.h"

/* In a session daemon's environment, this keeps its drop-ins from attaching, unless it is the
 * absolute path of the one control socket that they are to attach to. */
#define ND_PRIVATE_VARIABLE "NUMADRAIN_PRIVATE"

/* The control socket of such an engine, in its LTTNG_HOME. */
#define ND_PRIVATE_CONTROL "control"

struct nd_drop_in_options {
	enum nd_lttng_domain domain;
	const char *command_path;
	const char *group;
	int log_level;
	bool uses_syslog;
	int error_socket; /* borrowed */
};

/* Returns once every file is finished. Call it before starting any thread. */
int nd_drop_in_run(const struct nd_drop_in_options *options, struct nd_plan *plan,
		   struct nd_error *err);
