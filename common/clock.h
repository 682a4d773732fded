/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <stdint.h>
#include <time.h>

#define ND_MICROSECOND UINT64_C(1000)
#define ND_MILLISECOND UINT64_C(1000000)
#define ND_SECOND UINT64_C(1000000000)
#define ND_DAY_SECONDS INT64_C(86400)
#define ND_NEVER UINT64_MAX

static inline uint64_t nd_clock_time(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * ND_SECOND + (uint64_t)now.tv_nsec;
}

/* Monotonic nanoseconds. */
static inline uint64_t nd_now(void)
{
	return nd_clock_time(CLOCK_MONOTONIC);
}

static inline struct timespec nd_timespec(uint64_t nanoseconds)
{
	return (struct timespec){.tv_sec = (time_t)(nanoseconds / ND_SECOND),
				 .tv_nsec = (long)(nanoseconds % ND_SECOND)};
}

/* Zero once `deadline` has passed. */
static inline struct timespec nd_time_until(uint64_t deadline)
{
	uint64_t now = nd_now();

	return nd_timespec(deadline > now ? deadline - now : 0);
}
