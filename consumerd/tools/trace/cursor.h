/* SPDX-License-Identifier: GPL-2.0-only */
/* One series of events in time order: a CPU's stream in a trace, or a live session.
 *
 * `event.time` is always a lower bound on the cursor's later events, even before the first step and
 * after a step that gave no event. The merge steps only the cursor with the earliest time. So a
 * cursor can delay opening its files until its first step, and an idle live cursor advances its
 * time to let the others proceed. */
#pragma once

#include "consumerd/tools/trace/event.h"

enum nd_step {
	ND_STEP_EVENT,
	ND_STEP_PASSED, /* skipped something that is not shown */
	ND_STEP_IDLE,	/* nothing has arrived; ask again later */
	ND_STEP_END,
};

struct nd_cursor {
	enum nd_step (*step)(struct nd_cursor *cursor);
	void (*free)(struct nd_cursor *cursor);
	struct nd_event event;
};
