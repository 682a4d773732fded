/* SPDX-License-Identifier: GPL-2.0-only */
/* A `from` event may never get its `to`. If it stayed open, it would pair with a later `to` that
 * has nothing to do with it. These are the events that show a `from` to be stale, and cancel it. */
#pragma once

#include "config/flight.h"

enum {
	ND_MAX_CANCELS = 3
};

/* Each cancels the open `from` that has its key. None of them can be a `from` that counts. */
struct nd_cancels {
	struct nd_trigger_end events[ND_MAX_CANCELS];
	size_t count;
};

void nd_cancels_init(struct nd_cancels *cancels, const struct nd_trigger_settings *trigger);
