/* SPDX-License-Identifier: GPL-2.0-only */
/* ftrace on this machine, apart from any recording. */
#pragma once

#include "consumerd/engine/placement/plan.h"

/* Checks the settings against this machine, as a start would. Its only side effect is to mount
 * tracefs. */
int nd_ftrace_check(const struct nd_plan *plan, const struct nd_ftrace_settings *settings,
		    const struct nd_flight_settings *flight, struct nd_error *err);

/* Removes the instances of processes that have died. A start does that too. */
void nd_ftrace_reclaim(void);
