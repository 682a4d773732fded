/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/clock.h"
#include "tests/unit/faults/clock.h"
#include "tests/unit/faults/wrap.h"

#include <stdatomic.h>

static _Atomic uint64_t now = ND_SECOND;

void clock_advance(uint64_t nanoseconds)
{
	atomic_fetch_add_explicit(&now, nanoseconds, memory_order_relaxed);
}

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *time))
{
	if (clock != CLOCK_MONOTONIC)
		return REAL(clock_gettime)(clock, time);
	*time = nd_timespec(atomic_load_explicit(&now, memory_order_relaxed));
	return 0;
}
