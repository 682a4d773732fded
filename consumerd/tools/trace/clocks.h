/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts ftrace's times on LTTng's clock. An LTTng trace says what to add to its host's monotonic
 * clock to get a date; a recording from that host's `mono` clock borrows the figure. */
#pragma once

#include "common/list.h"
#include "common/macros.h"

#include <stdbool.h>
#include <stdint.h>

/* A time is printed as (ticks * multiplier >> shift) + offset. */
struct nd_timescale {
	uint32_t multiplier; /* 0 if ticks stay ticks */
	uint32_t shift;
	int64_t offset;
};

static inline uint64_t nd_timescale_apply(const struct nd_timescale *scale, uint64_t ticks)
{
	__int128 time =
		((__int128)ticks * (scale->multiplier ?: 1) >> scale->shift) + scale->offset;

	return MIN(MAX(time, 0), INT64_MAX);
}

struct nd_host_clock {
	const char *host;
	int64_t offset;
	bool conflicting;
};

/* Starts as zeros. */
struct nd_clocks {
	ND_LIST(struct nd_host_clock) hosts;
	bool has_dates; /* some input counts from 1970 */
};

/* A host's first offset is the one that counts. `host` must outlast `clocks`. */
void nd_clocks_learn(struct nd_clocks *clocks, const char *host, int64_t offset);

/* The offset to add to the times of an undated recording. Warns if they cannot be aligned
 * reliably. */
int64_t nd_clocks_offset(const struct nd_clocks *clocks, const char *path, const char *host,
			 const char *ftrace_clock);

void nd_clocks_deinit(struct nd_clocks *clocks);
