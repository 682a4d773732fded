/* SPDX-License-Identifier: GPL-2.0-only */
/* One series of events in time order: a CPU's stream in a trace, or a live session.
 *
 * `event.time` is always a promise that nothing earlier will follow, also before the first step and
 * after a step that gave no event. The merge steps a cursor only when that time is the earliest of
 * all. So a cursor takes its memory and files at its first step, and a live one moves its time
 * forward to let the others pass while it has nothing to say. */
#pragma once

#include "consumerd/tools/trace/event.h"

enum nd_step {
	ND_STEP_EVENT,
	ND_STEP_PASSED, /* over something that is not shown */
	ND_STEP_IDLE,	/* nothing has arrived; ask again later */
	ND_STEP_END,
};

struct nd_cursor {
	enum nd_step (*step)(struct nd_cursor *cursor);
	void (*free)(struct nd_cursor *cursor);
	struct nd_event event;
};
