/* SPDX-License-Identifier: GPL-2.0-only */
/* What one CPU's ring has lost. The kernel marks the page after each loss, but counts it there only
 * if there is room; its totals give the rest.
 *
 * Threads: the CPU's drain thread. */
#pragma once

#include "consumerd/engine/stream.h"

struct nd_ftrace_loss_tracker {
	struct nd_stream *stream;
	int stats;		/* per_cpu/cpuN/stats */
	enum nd_cause obstacle; /* why the ring is not being read */
	uint64_t last_time;	/* of the last event that was read */

	uint64_t counted;  /* in the stream's tally */
	uint64_t marked;   /* overwritten events that have been attributed to pages */
	uint64_t unmarked; /* other lost events that are in the journal */
};

/* Brings the tally up to date, and returns about how many bytes the ring holds. */
uint64_t nd_ftrace_loss_tracker_update(struct nd_ftrace_loss_tracker *losses);

/* The same, but says whether it holds any event. */
bool nd_ftrace_loss_tracker_finds_events(struct nd_ftrace_loss_tracker *losses);

/* The same, but returns the time on the ring's clock, even one that programs cannot read. */
uint64_t nd_ftrace_loss_tracker_now(struct nd_ftrace_loss_tracker *losses);

/* Fills in the events lost before each of these pages, which have just been read: 0 for none, and
 * UINT64_MAX for a loss that has been counted with an earlier one. */
void nd_ftrace_loss_tracker_count(struct nd_ftrace_loss_tracker *losses, const uint8_t *pages,
				  size_t count, size_t page_size, uint64_t *lost);

/* Puts in the journal what no page will show, as lost since `begin`. */
void nd_ftrace_loss_tracker_settle(struct nd_ftrace_loss_tracker *losses, uint64_t begin);
