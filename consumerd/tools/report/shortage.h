/* SPDX-License-Identifier: GPL-2.0-only */
/* Stretches of time in which a stream needed more memory than usual. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* Gaps and delays so close together that a backlog would not have cleared in between. */
struct nd_shortage {
	uint64_t begin, end;
	int node;
	double backlog; /* the most that was taken from the ring and not yet stored */
	uint64_t longest_delay;
	double lost; /* estimated bytes */

	/* The load in bytes a second, if the ring kept overflowing although it was drained. */
	double outgrown_at;

	/* Lost bytes that would have had to be held at once, by what would have saved them. */
	double lost_in_ring;	 /* only a larger ring */
	double lost_to_disk;	 /* a larger reserve, or ring */
	double lost_unexplained; /* a larger ring; a reserve too, if the disk was the cause */
};

struct nd_shortages {
	struct nd_shortage *items;
	size_t count;
};

/* Adds the stream's shortages in order of time, and notes in `advice` how they were estimated.
 * Needs advice->recorded. */
void nd_find_shortages(struct nd_shortages *shortages, const struct nd_report_stream *stream,
		       struct nd_channel_advice *advice);

static inline double nd_shortage_excess(const struct nd_shortage *shortage)
{
	return shortage->lost_in_ring + shortage->lost_to_disk + shortage->lost_unexplained;
}
