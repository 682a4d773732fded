/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/reader.h"

#include "common/log.h"
#include "common/units.h"

#include <errno.h>
#include <inttypes.h>

static void fail(struct nd_ring_reader *reader, const struct nd_error *err)
{
	nd_log_error("%s: its ring is lost, with all that is written to it from now on: %s",
		     reader->name, err->text);
	reader->failed = true;
	nd_ledger_miss_packets(&reader->ledger, ND_CAUSE_DAMAGED_RING, 1);
	nd_ledger_close(&reader->ledger);
	reader->uncounted_losses++;
	reader->positions = (struct nd_ring_positions){reader->cursor, reader->cursor};
}

uint64_t nd_ring_reader_end(const struct nd_ring_reader *reader)
{
	return reader->positions.produced & ~(reader->ring->packet_size - 1);
}

static int check_positions(const struct nd_ring_reader *reader, const struct nd_ring_positions *now,
			   struct nd_error *err)
{
	const struct nd_ring_positions *before = &reader->positions;

	if (now->produced < before->produced || now->consumed < before->consumed ||
	    now->consumed > now->produced || now->consumed % reader->ring->packet_size != 0)
		return nd_reject(err, -EUCLEAN,
				 "its positions went from %" PRIu64 "-%" PRIu64 " to %" PRIu64
				 "-%" PRIu64,
				 before->consumed, before->produced, now->consumed, now->produced);
	return 0;
}

void nd_ring_reader_look(struct nd_ring_reader *reader)
{
	struct nd_ring *ring = reader->ring;
	struct nd_ring_positions now;
	struct nd_error err;

	if (reader->failed)
		return;
	if (ring->ops->sample(ring, &now, &err) < 0 || check_positions(reader, &now, &err) < 0) {
		fail(reader, &err);
		return;
	}
	reader->positions = now;
	if (now.consumed <= reader->cursor)
		return;
	if (reader->consuming)
		nd_ledger_miss_packets(&reader->ledger,
				       nd_ledger_cause_at(&reader->ledger, reader->cursor),
				       (now.consumed - reader->cursor) / ring->packet_size);
	reader->cursor = now.consumed;
}

static enum nd_hold salvage(struct nd_ring_reader *reader, struct nd_packet *packet,
			    struct nd_error *err)
{
	struct nd_ring *ring = reader->ring;

	if (!ring->ops->salvage)
		return ND_HOLD_OVERWRITTEN;

	/* The slot stays blocked, so the tracer will discard all that reaches it on the next lap.
	 */
	nd_ledger_blame(&reader->ledger, ND_CAUSE_KILLED_WRITER,
			reader->cursor + ring->packet_count * ring->packet_size, reader->cursor);
	ring->marks += reader->consuming;
	enum nd_hold hold = ring->ops->salvage(ring, packet, reader->last_discarded, err);
	if (hold != ND_HOLD_TAKEN) {
		ring->marks -= reader->consuming;
		return hold;
	}
	nd_ledger_miss_packets(&reader->ledger, ND_CAUSE_KILLED_WRITER, 1);
	nd_log_error("%s: a program stopped or died inside an event: packet %" PRIu64
		     " keeps the %s before that event, and loses the rest",
		     reader->name, packet->facts.sequence,
		     nd_size_format(packet->facts.content_bits / 8).text);
	reader->uncounted_losses++;
	return hold;
}

static void report_damage(struct nd_ring_reader *reader, const struct nd_error *err)
{
	if (!reader->damage_reported)
		nd_log_error("%s: skipping packet %" PRIu64 ", and any like it: %s", reader->name,
			     reader->cursor / reader->ring->packet_size, err->text);
	reader->damage_reported = true;
	reader->uncounted_losses++;
}

enum nd_read nd_ring_reader_take(struct nd_ring_reader *reader, struct nd_packet *packet,
				 bool give_up_on_writers)
{
	struct nd_ring *ring = reader->ring;
	struct nd_error err;

	packet->position = reader->cursor;
	enum nd_hold hold = ring->ops->hold(ring, packet, &err);
	enum nd_cause cause =
		hold == ND_HOLD_UNFINISHED ? ND_CAUSE_KILLED_WRITER : ND_CAUSE_DAMAGED_RING;
	if (hold == ND_HOLD_UNFINISHED && give_up_on_writers)
		hold = salvage(reader, packet, &err);

	switch (hold) {
	case ND_HOLD_UNFINISHED:
		return ND_READ_BLOCKED;
	case ND_HOLD_FAILED:
		fail(reader, &err);
		return ND_READ_SKIPPED;
	case ND_HOLD_TAKEN:
		/* What a snapshot leaves out was never meant to be stored. */
		nd_ledger_note_packet(&reader->ledger, packet,
				      reader->consuming ? packet->facts.discarded - ring->marks
							: 0);
		reader->last_discarded = packet->facts.discarded - ring->marks;
		reader->cursor += ring->packet_size;
		return ND_READ_PACKET;
	case ND_HOLD_DAMAGED:
		report_damage(reader, &err);
		break;
	case ND_HOLD_OVERWRITTEN:
		cause = nd_ledger_cause_at(&reader->ledger, reader->cursor);
		break;
	}
	nd_ledger_miss_packets(&reader->ledger, cause, 1);
	reader->cursor += ring->packet_size;
	return ND_READ_SKIPPED;
}

void nd_ring_reader_release(struct nd_ring_reader *reader, struct nd_packet *packet)
{
	struct nd_ring *ring = reader->ring;
	struct nd_error err;

	if (!reader->failed && ring->ops->release(ring, packet, reader->consuming, &err) < 0)
		fail(reader, &err);
}

void nd_ring_reader_catch_up(struct nd_ring_reader *reader)
{
	struct nd_ring *ring = reader->ring;
	struct nd_error err;

	if (!reader->failed && reader->positions.consumed < reader->cursor &&
	    ring->ops->skip(ring, reader->cursor, &err) < 0)
		fail(reader, &err);
}

bool nd_ring_reader_flush(struct nd_ring_reader *reader, bool even_if_empty)
{
	struct nd_ring *ring = reader->ring;
	struct nd_error err;

	nd_ring_reader_look(reader);
	uint64_t before = reader->positions.produced;
	if (!reader->failed && ring->ops->flush(ring, even_if_empty, &err) < 0)
		fail(reader, &err);
	nd_ring_reader_look(reader);
	return reader->positions.produced > before;
}

bool nd_ring_reader_hides_loss(struct nd_ring_reader *reader)
{
	struct nd_ring *ring = reader->ring;

	return !reader->failed && reader->positions.produced == reader->cursor &&
	       ring->ops->hides_loss(ring, reader->last_discarded);
}

void nd_ring_reader_update_losses(struct nd_ring_reader *reader)
{
	struct nd_ring *ring = reader->ring;

	nd_ring_reader_look(reader);
	if (!reader->failed && reader->consuming && ring->ops->discarded)
		nd_ledger_count_discarded(&reader->ledger, ring->ops->discarded(ring),
					  nd_ring_reader_end(reader));
}

uint64_t nd_ring_reader_lost_events(struct nd_ring_reader *reader)
{
	nd_ring_reader_update_losses(reader);
	return MAX(reader->ledger.counted_events, reader->last_discarded) +
	       reader->uncounted_losses;
}
