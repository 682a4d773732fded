/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives back the memory of a ring's packets, from LTTng 2.15. A packet must be consumed first, so a
 * request only says how far to go, and each later release does its part. */
#include "consumerd/sources/lttng/ust/guard.h"
#include "consumerd/sources/lttng/ust/library.h"
#include "consumerd/sources/lttng/ust/ring_state.h"

#include <errno.h>

static uint64_t first_with_memory(const struct nd_ust_ring *ust)
{
	return MAX(ust->slot->reclaimed_until, oldest_in_ring(ust));
}

int nd_ust_ring_reclaim_consumed(struct nd_ust_ring *ust)
{
	struct nd_ring_positions positions;
	struct nd_error ignored;

	if (ust->slot->reclaim_end <= ust->slot->reclaimed_until || ust->has_swapped_out)
		return 0;
	if (!nd_ust_layout_intact(&ust->layout, ust->library_mapping) ||
	    nd_ust_ring_read_positions(ust, &positions, &ignored) < 0)
		return -EFAULT;

	const uint64_t end = MIN(ust->slot->reclaim_end, positions.consumed);
	for (uint64_t at = first_with_memory(ust); at < end; at += ust->layout.packet_size) {
		ust->slot->reclaimed_until = at + ust->layout.packet_size;
		ust->reclaimed += is_delivered(ust, at) && nd_ust_library_reclaim(ust->stream, at);
	}
	ust->slot->reclaimed_until = MAX(ust->slot->reclaimed_until, end);
	return 0;
}

static bool ended_by(const struct nd_ust_ring *ust, uint64_t position, uint64_t time)
{
	const uint64_t buffer = buffer_number_of(ust, position);

	return is_delivered(ust, position) && buffer < ust->layout.buffer_count &&
	       *descriptor_word(ust, buffer, ND_UST_END_TIME) <= time;
}

static int reclaim(struct nd_ust_ring *ust, uint64_t age, bool drops)
{
	const uint64_t produced = *word_at(ust, ND_UST_PRODUCED);
	uint64_t end = first_with_memory(ust);

	if (!ust->layout.version.has_owners ||
	    !nd_ust_layout_intact(&ust->layout, ust->library_mapping))
		return 0;

	const uint64_t time = age ? nd_ust_library_time_ago(ust->stream, age) : UINT64_MAX;
	while (end + ust->layout.packet_size <= produced && ended_by(ust, end, time))
		end += ust->layout.packet_size;
	ust->slot->reclaim_end = MAX(ust->slot->reclaim_end, end);
	if (drops && end > ust->slot->consumed)
		nd_ust_ring_consume(ust, end);
	return nd_ust_ring_reclaim_consumed(ust);
}

static uint64_t count_pending(const struct nd_ust_ring *ust)
{
	const uint64_t end = MIN(ust->slot->reclaim_end, *word_at(ust, ND_UST_PRODUCED));

	return (end - MIN(end, first_with_memory(ust))) / ust->layout.packet_size;
}

static bool has_been_idle(const struct nd_ust_ring *ust, uint64_t age)
{
	return nd_ust_layout_intact(&ust->layout, ust->library_mapping) &&
	       *word_at(ust, ND_UST_LAST_ACTIVITY) <= nd_ust_library_time_ago(ust->stream, age);
}

/* The reader will come across a fault in any of these too. */

void nd_ust_ring_reclaim(struct nd_ring *ring, uint64_t age, bool drops)
{
	ND_GUARDED(reclaim(ust_of(ring), age, drops), 0);
}

void nd_ust_ring_count_reclaimed(struct nd_ring *ring, struct nd_memory_entry *entry)
{
	entry->reclaimed += ust_of(ring)->reclaimed;
	entry->pending = ND_GUARDED(count_pending(ust_of(ring)), 0);
	ust_of(ring)->reclaimed = 0;
}

bool nd_ust_ring_has_been_idle(struct nd_ring *ring, uint64_t age)
{
	return ND_GUARDED(has_been_idle(ust_of(ring), age), false);
}
