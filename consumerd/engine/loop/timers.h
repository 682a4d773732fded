/* SPDX-License-Identifier: GPL-2.0-only */
/* One thread's timers, in a pairing heap. The links are inside each timer, so setting one allocates
 * nothing and cannot fail. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed but for `expire` before first use. */
struct nd_timer {
	void (*expire)(struct nd_timer *timer); /* may set or free the timer */
	uint64_t due;
	bool set;
	struct nd_timer *child, *next;
	struct nd_timer *previous; /* the parent, for a first child */
};

struct nd_timers {
	struct nd_timer *earliest;
};

/* Both accept a timer in any state. */
void nd_timers_set(struct nd_timers *timers, struct nd_timer *timer, uint64_t due);
void nd_timers_cancel(struct nd_timers *timers, struct nd_timer *timer);

/* ND_NEVER if no timer is set. */
uint64_t nd_timers_next(const struct nd_timers *timers);

void nd_timers_expire(struct nd_timers *timers, uint64_t now);
