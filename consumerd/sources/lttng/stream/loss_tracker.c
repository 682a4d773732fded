/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/loss_tracker.h"

enum nd_cause nd_loss_tracker_cause_at(const struct nd_loss_tracker *losses, uint64_t position)
{
	return position < losses->obstacle_ends ? losses->obstacle : ND_CAUSE_RING_FULL;
}

void nd_loss_tracker_expect(struct nd_loss_tracker *losses, enum nd_cause cause, uint64_t position,
			    uint64_t cursor)
{
	if (cause < nd_loss_tracker_cause_at(losses, cursor))
		return;
	losses->obstacle = cause;
	losses->obstacle_ends = position + 1;
}

void nd_loss_tracker_stop_expecting(struct nd_loss_tracker *losses, enum nd_cause cause,
				    uint64_t position)
{
	if (losses->obstacle == cause)
		losses->obstacle_ends = MIN(losses->obstacle_ends, position + 1);
}

void nd_loss_tracker_miss_packets(struct nd_loss_tracker *losses, enum nd_cause cause,
				  uint64_t count)
{
	nd_stream_count_loss(losses->stream, cause, (struct nd_loss_count){.packets = count});
	losses->unrecorded_packets[cause] += count;
}

/* The count can step backwards when writers race. */
void nd_loss_tracker_count_discarded(struct nd_loss_tracker *losses, uint64_t total,
				     uint64_t position)
{
	if (total <= losses->counted_events)
		return;
	nd_stream_count_loss(losses->stream, nd_loss_tracker_cause_at(losses, position),
			     (struct nd_loss_count){.events = total - losses->counted_events});
	losses->counted_events = total;
}

static void record(struct nd_loss_tracker *losses, enum nd_cause cause, uint64_t end,
		   struct nd_loss_count count)
{
	nd_stream_record_loss(losses->stream, &(struct nd_loss){.cause = cause,
								.begin = losses->last_time,
								.end = end,
								.count = count});
}

static void record_missed_packets(struct nd_loss_tracker *losses, uint64_t end)
{
	for (enum nd_cause cause = 0; cause < ND_CAUSE_COUNT; cause++) {
		if (losses->unrecorded_packets[cause] > 0)
			record(losses, cause, end,
			       (struct nd_loss_count){.packets =
							      losses->unrecorded_packets[cause]});
		losses->unrecorded_packets[cause] = 0;
	}
}

void nd_loss_tracker_note_packet(struct nd_loss_tracker *losses, const struct nd_packet *packet,
				 uint64_t discarded)
{
	if (losses->last_time == 0)
		losses->last_time = packet->facts.begin; /* nothing earlier is known */

	/* A packet that was cut short lacks part of its own time. */
	record_missed_packets(losses, packet->copy ? packet->facts.end : packet->facts.begin);

	nd_loss_tracker_count_discarded(losses, discarded, packet->position);
	if (discarded > losses->recorded_events) {
		record(losses, nd_loss_tracker_cause_at(losses, packet->position),
		       packet->facts.end,
		       (struct nd_loss_count){.events = discarded - losses->recorded_events});
		losses->recorded_events = discarded;
	}
	losses->last_time = packet->facts.end;
}

void nd_loss_tracker_close(struct nd_loss_tracker *losses, uint64_t position)
{
	record_missed_packets(losses, UINT64_MAX);

	/* A stalled ring has no room for a packet that would tell of these. */
	if (losses->counted_events > losses->recorded_events &&
	    nd_loss_tracker_cause_at(losses, position) == ND_CAUSE_KILLED_WRITER) {
		record(losses, ND_CAUSE_KILLED_WRITER, UINT64_MAX,
		       (struct nd_loss_count){.events = losses->counted_events -
							losses->recorded_events});
		losses->recorded_events = losses->counted_events;
	}
}
