/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/loss_tracker.h"

enum nd_cause nd_ledger_cause_at(const struct nd_ledger *ledger, uint64_t position)
{
	return position < ledger->obstacle_ends ? ledger->obstacle : ND_CAUSE_RING_FULL;
}

void nd_ledger_blame(struct nd_ledger *ledger, enum nd_cause cause, uint64_t position,
		     uint64_t cursor)
{
	if (cause < nd_ledger_cause_at(ledger, cursor))
		return;
	ledger->obstacle = cause;
	ledger->obstacle_ends = position + 1;
}

void nd_ledger_absolve(struct nd_ledger *ledger, enum nd_cause cause, uint64_t position)
{
	if (ledger->obstacle == cause)
		ledger->obstacle_ends = MIN(ledger->obstacle_ends, position + 1);
}

void nd_ledger_miss_packets(struct nd_ledger *ledger, enum nd_cause cause, uint64_t count)
{
	nd_stream_count_loss(ledger->stream, cause, (struct nd_loss_count){.packets = count});
	ledger->unrecorded_packets[cause] += count;
}

/* The count can step backwards when writers race. */
void nd_ledger_count_discarded(struct nd_ledger *ledger, uint64_t total, uint64_t position)
{
	if (total <= ledger->counted_events)
		return;
	nd_stream_count_loss(ledger->stream, nd_ledger_cause_at(ledger, position),
			     (struct nd_loss_count){.events = total - ledger->counted_events});
	ledger->counted_events = total;
}

static void record(struct nd_ledger *ledger, enum nd_cause cause, uint64_t end,
		   struct nd_loss_count count)
{
	nd_stream_record_loss(ledger->stream, &(struct nd_loss){.cause = cause,
								.begin = ledger->last_time,
								.end = end,
								.count = count});
}

static void record_missed_packets(struct nd_ledger *ledger, uint64_t end)
{
	for (enum nd_cause cause = 0; cause < ND_CAUSE_COUNT; cause++) {
		if (ledger->unrecorded_packets[cause] > 0)
			record(ledger, cause, end,
			       (struct nd_loss_count){.packets =
							      ledger->unrecorded_packets[cause]});
		ledger->unrecorded_packets[cause] = 0;
	}
}

void nd_ledger_note_packet(struct nd_ledger *ledger, const struct nd_packet *packet,
			   uint64_t discarded)
{
	if (ledger->last_time == 0)
		ledger->last_time = packet->facts.begin; /* nothing earlier is known */

	/* A packet that was cut short lacks part of its own time. */
	record_missed_packets(ledger, packet->copy ? packet->facts.end : packet->facts.begin);

	nd_ledger_count_discarded(ledger, discarded, packet->position);
	if (discarded > ledger->recorded_events) {
		record(ledger, nd_ledger_cause_at(ledger, packet->position), packet->facts.end,
		       (struct nd_loss_count){.events = discarded - ledger->recorded_events});
		ledger->recorded_events = discarded;
	}
	ledger->last_time = packet->facts.end;
}

void nd_ledger_close(struct nd_ledger *ledger, uint64_t position)
{
	record_missed_packets(ledger, UINT64_MAX);

	/* A stalled ring has no room for a packet that would tell of these. */
	if (ledger->counted_events > ledger->recorded_events &&
	    nd_ledger_cause_at(ledger, position) == ND_CAUSE_KILLED_WRITER) {
		record(ledger, ND_CAUSE_KILLED_WRITER, UINT64_MAX,
		       (struct nd_loss_count){.events = ledger->counted_events -
							ledger->recorded_events});
		ledger->recorded_events = ledger->counted_events;
	}
}
