/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/ring_reader.h"

#include "common/log.h"
#include "common/units.h"
#include "consumerd/sources/lttng/stall/salvage.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

void nd_ring_reader_fail(struct nd_ring_reader *reader, const struct nd_error *err)
{
	nd_log_error("%s: its ring is lost, with all that is written to it from now on: %s",
		     reader->name, err->text);
	reader->failed = true;
	nd_loss_tracker_miss_packets(&reader->losses, ND_CAUSE_DAMAGED_RING, 1);
	nd_loss_tracker_close(&reader->losses, reader->cursor);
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
		nd_ring_reader_fail(reader, &err);
		return;
	}
	reader->positions = now;
	if (now.consumed <= reader->cursor)
		return;

	/* A salvaged packet is out of the writers' reach. */
	const struct nd_salvage *salvage = nd_salvages_next(reader->salvages, reader->cursor);
	uint64_t oldest = salvage && salvage->replaces_original && reader->consuming
				  ? MIN(now.consumed, salvage->original.position)
				  : now.consumed;
	if (reader->consuming)
		nd_loss_tracker_miss_packets(
			&reader->losses, nd_loss_tracker_cause_at(&reader->losses, reader->cursor),
			(oldest - reader->cursor) / ring->packet_size);
	reader->cursor = oldest;
}

void nd_ring_reader_resume(struct nd_ring_reader *reader, uint64_t wanted)
{
	const struct nd_ring *ring = reader->ring;

	reader->cursor = UINT64_MAX; /* so that this look finds nothing missing */
	nd_ring_reader_look(reader);
	if (reader->failed) {
		reader->cursor = wanted < UINT64_MAX ? wanted : 0;
		reader->positions = (struct nd_ring_positions){reader->cursor, reader->cursor};
		return;
	}

	const uint64_t consumed = reader->positions.consumed;
	const bool holds_stored_packets = reader->leaves_packets || ring->owner_ops;
	reader->cursor =
		holds_stored_packets && wanted < UINT64_MAX ? wanted : MIN(wanted, consumed);

	/* A ring that filled meanwhile tells of its loss in the first packet that it has room for.
	 */
	const uint64_t lap = ring->packet_count ? consumed + ring->packet_count * ring->packet_size
						: nd_ring_reader_end(reader);
	nd_loss_tracker_expect(&reader->losses, ND_CAUSE_RESTART, lap, reader->cursor);
	nd_ring_reader_look(reader);
}

uint64_t nd_ring_reader_oldest_wanted(const struct nd_ring_reader *reader)
{
	return reader->consuming ? reader->cursor : reader->positions.consumed;
}

uint64_t nd_ring_reader_time(struct nd_ring_reader *reader)
{
	struct nd_ring_clock now;
	struct nd_error ignored; /* the next use of the ring will come across it too */

	if (reader->failed || reader->ring->ops->read_clock(reader->ring, &now, &ignored) < 0)
		return 0;
	return now.time;
}

void nd_ring_reader_record(struct nd_ring_reader *reader, struct nd_incident incident)
{
	struct nd_stream *stream = reader->losses.stream;

	if (incident.kind != ND_INCIDENT_SALVAGE)
		incident.begin = incident.end =
			nd_ring_reader_time(reader) ?: reader->losses.last_time;
	stream->tally.incidents[incident.kind]++;
	nd_stream_record_incident(stream, &incident);
}

static void pass_packet(struct nd_ring_reader *reader, const struct nd_packet *packet)
{
	reader->last_discarded = packet->facts.discarded -
				 MIN(packet->facts.discarded, reader->ring->added_discards);

	/* What a snapshot leaves out was never meant to be stored. */
	nd_loss_tracker_note_packet(&reader->losses, packet,
				    reader->consuming ? reader->last_discarded : 0);
	reader->cursor += reader->ring->packet_size;
}

static enum nd_read skip_packet(struct nd_ring_reader *reader, enum nd_cause cause)
{
	nd_loss_tracker_miss_packets(&reader->losses, cause, 1);
	reader->cursor += reader->ring->packet_size;
	return ND_READ_SKIPPED;
}

static void report_damage(struct nd_ring_reader *reader, const struct nd_error *err)
{
	if (!reader->damage_reported)
		nd_log_error("%s: skipping packet %" PRIu64 ", and any like it: %s", reader->name,
			     reader->cursor / reader->ring->packet_size, err->text);
	reader->damage_reported = true;
	reader->uncounted_losses++;
}

static void report_salvage(struct nd_ring_reader *reader, const struct nd_salvage *salvage,
			   const struct nd_packet *packet)
{
	const size_t header_size = reader->ring->header_size;
	size_t kept = salvage->copy.whole - header_size;
	const struct nd_incident incident = {
		.kind = ND_INCIDENT_SALVAGE,
		.packet = packet->facts.sequence,
		.begin = packet->facts.begin,
		.end = packet->facts.end,
		.kept_bytes = kept,
		.aside_bytes = kept > 0 ? 0 : salvage->copy.used - header_size,
	};

	nd_ring_reader_record(reader, incident);
	reader->uncounted_losses++;
	if (kept > 0)
		nd_log_error("%s: a program stopped or died inside an event: packet %" PRIu64
			     " is salvaged, with %s of events",
			     reader->name, incident.packet, nd_size_format(kept).text);
	else
		nd_log_error("%s: a program stopped or died inside an event: packet %" PRIu64
			     " is stored empty, with its bytes aside: %s",
			     reader->name, incident.packet,
			     salvage->rejection.code ? salvage->rejection.text
						     : "no event is known to be whole");
}

static enum nd_read take_salvage(struct nd_ring_reader *reader, struct nd_salvage *salvage,
				 struct nd_packet *packet)
{
	struct nd_ring *ring = reader->ring;
	struct nd_error err;

	if (!nd_salvage_is_ready(salvage, nd_loop_now(reader->losses.stream->loop)))
		return ND_READ_BLOCKED;

	bool cut = !salvage->copy.intact, dated = salvage->copy.has_end;
	uint64_t added_discards = ring->added_discards + (cut && reader->consuming);
	if (nd_salvage_make_packet(salvage, reader->losses.last_time,
				   reader->last_discarded + added_discards, packet, &err) < 0) {
		report_damage(reader, &err);
		return skip_packet(reader, ND_CAUSE_KILLED_WRITER);
	}
	ring->added_discards = added_discards;

	/* Without its true end, what it lacks lies before the next packet. */
	nd_loss_tracker_miss_packets(&reader->losses, ND_CAUSE_KILLED_WRITER, cut && dated);
	pass_packet(reader, packet);
	nd_loss_tracker_miss_packets(&reader->losses, ND_CAUSE_KILLED_WRITER, cut && !dated);
	if (!salvage->copy.intact)
		report_salvage(reader, salvage, packet);
	nd_salvages_forget_before(reader->salvages, nd_ring_reader_oldest_wanted(reader));
	return ND_READ_PACKET;
}

static enum nd_read take_unfinished(struct nd_ring_reader *reader, struct nd_packet *packet)
{
	struct nd_ring *ring = reader->ring;
	struct nd_unfinished unfinished;
	struct nd_salvage *salvage;
	struct nd_error err;

	if (!ring->repair_ops)
		return skip_packet(reader,
				   nd_loss_tracker_cause_at(&reader->losses, reader->cursor));
	if (!ring->repair_ops->find(ring, reader->cursor, &unfinished) ||
	    unfinished.position != reader->cursor)
		return ND_READ_BLOCKED; /* it has just been finished */

	int r = nd_salvages_get(reader->salvages, &unfinished, &salvage);
	if (r == 0)
		return take_salvage(reader, salvage, packet);
	if (r == -EAGAIN)
		return ND_READ_BLOCKED;
	nd_fail(&err, r, "copying what is left of it");
	report_damage(reader, &err);
	return skip_packet(reader, ND_CAUSE_KILLED_WRITER);
}

enum nd_read nd_ring_reader_take(struct nd_ring_reader *reader, struct nd_packet *packet,
				 bool give_up_on_writers)
{
	struct nd_salvage *salvage = nd_salvages_next(reader->salvages, reader->cursor);
	struct nd_error err;

	packet->position = reader->cursor;
	if (salvage && salvage->replaces_original && salvage->original.position == reader->cursor)
		return take_salvage(reader, salvage, packet);

	switch (reader->ring->ops->hold(reader->ring, packet, &err)) {
	case ND_HOLD_TAKEN:
		pass_packet(reader, packet);
		return ND_READ_PACKET;
	case ND_HOLD_UNFINISHED:
		return give_up_on_writers ? take_unfinished(reader, packet) : ND_READ_BLOCKED;
	case ND_HOLD_OVERWRITTEN:
		return skip_packet(reader,
				   nd_loss_tracker_cause_at(&reader->losses, reader->cursor));
	case ND_HOLD_DAMAGED:
		report_damage(reader, &err);
		return skip_packet(reader, ND_CAUSE_DAMAGED_RING);
	case ND_HOLD_FAILED:
		break;
	}
	nd_ring_reader_fail(reader, &err);
	return ND_READ_SKIPPED;
}

void nd_ring_reader_release(struct nd_ring_reader *reader, struct nd_packet *packet)
{
	struct nd_ring *ring = reader->ring;
	struct nd_error err;

	if (!reader->failed &&
	    ring->ops->release(ring, packet, reader->consuming && !reader->leaves_packets, &err) <
		    0)
		nd_ring_reader_fail(reader, &err);
}

void nd_ring_reader_catch_up(struct nd_ring_reader *reader)
{
	struct nd_ring *ring = reader->ring;
	struct nd_error err;

	if (!reader->failed && reader->positions.consumed < reader->cursor &&
	    ring->ops->skip(ring, reader->cursor, &err) < 0)
		nd_ring_reader_fail(reader, &err);
}

bool nd_ring_reader_flush(struct nd_ring_reader *reader, bool even_if_empty)
{
	struct nd_ring *ring = reader->ring;
	struct nd_error err;

	nd_ring_reader_look(reader);
	uint64_t before = reader->positions.produced;
	if (!reader->failed && ring->ops->flush(ring, even_if_empty, &err) < 0)
		nd_ring_reader_fail(reader, &err);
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
		nd_loss_tracker_count_discarded(&reader->losses, ring->ops->discarded(ring),
						nd_ring_reader_end(reader));
}

uint64_t nd_ring_reader_lost_events(struct nd_ring_reader *reader)
{
	nd_ring_reader_update_losses(reader);
	return MAX(reader->losses.counted_events, reader->last_discarded) +
	       reader->uncounted_losses;
}

void nd_ring_reader_close_losses(struct nd_ring_reader *reader)
{
	nd_ring_reader_update_losses(reader);
	nd_loss_tracker_close(&reader->losses, reader->cursor);
}

bool nd_packet_header_read(const struct nd_packet_header *header, uint64_t capacity,
			   struct nd_packet *packet)
{
	if (!nd_packet_header_is_sound(header, capacity, (size_t)getpagesize()))
		return false;

	packet->size = header->packet_bits / 8;
	packet->facts = nd_packet_header_facts(header);
	return true;
}
