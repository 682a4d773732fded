/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/stream.h"

#include "common/clock.h"
#include "common/units.h"

#include <stdlib.h>

/* High occupancy may only mean that this thread woke late. The sink counts as behind once it has
 * had its packets for longer than a disk of 500 MiB/s would need. */
#define PARK_DELAY ND_MILLISECOND
#define PARK_DELAY_PER_MIB (2 * ND_MILLISECOND)

/* A collector that keeps up takes half as long. */
#define LATE_CONFIRMATION (100 * ND_MILLISECOND)

/* A stream that cannot park polls, as it is not woken when another frees room in the reserve. */
#define RETRY_PERIOD (20 * ND_MILLISECOND)

/* After copying this much, the node's other streams have their turn. */
#define BYTES_PER_TURN (2 * ND_MIB)

static struct nd_packet *oldest_held(struct nd_stream *stream)
{
	return stream->held_count > 0 ? cds_list_first_entry(&stream->held, struct nd_packet, order)
				      : NULL;
}

struct nd_packet *nd_parking_new_packet(struct nd_stream *stream)
{
	struct nd_reserve *reserve = &stream->home->reserve;
	nd_chain page = ND_NO_CHAIN;
	struct nd_packet *packet;

	if (cds_list_empty(&stream->spare)) {
		page = nd_reserve_take(reserve, sizeof(*packet), &stream->reserve_used);
		if (page == ND_NO_CHAIN)
			return NULL;
		packet = (void *)nd_reserve_run(reserve, page, 0, &(size_t){0});
	} else {
		packet = cds_list_first_entry(&stream->spare, struct nd_packet, order);
		cds_list_del(&packet->order);
	}
	*packet = (struct nd_packet){.stream = stream, .own_page = page, .parked = ND_NO_CHAIN};
	return packet;
}

void nd_parking_free_packet(struct nd_stream *stream, struct nd_packet *packet)
{
	struct nd_reserve *reserve = &stream->home->reserve;

	if (packet->inherited) {
		stream->parked_count--;
		nd_inherited_release(packet);
		return;
	}
	free(packet->copy);
	if (nd_packet_is_parked(packet) && !packet->lent) {
		stream->parked_count--;
		if (stream->owner)
			nd_packet_record(reserve, packet->parked)->owner = 0;
		nd_reserve_give_back(reserve, packet->parked, &stream->reserve_used);
	}
	if (packet->own_page == ND_NO_CHAIN)
		cds_list_add(&packet->order, &stream->spare);
	else
		nd_reserve_give_back(reserve, packet->own_page, &stream->reserve_used);
}

void nd_parking_release_oldest(struct nd_stream *stream)
{
	struct nd_packet *packet = cds_list_first_entry(&stream->held, struct nd_packet, order);

	cds_list_del(&packet->order);
	stream->held_count--;
	stream->source->release(stream, packet);
}

const uint8_t *nd_packet_run(const struct nd_packet *packet, size_t offset, size_t *size)
{
	const uint8_t *run;
	size_t length = SIZE_MAX;

	if (packet->inherited)
		run = nd_inherited_run(packet, offset, &length);
	else if (nd_packet_is_parked(packet))
		run = nd_reserve_run(&packet->stream->home->reserve, packet->parked, offset,
				     &length);
	else
		run = packet->data + offset;
	*size = MIN(length, packet->size - offset); /* a run is whole pages, of up to 64 KiB */
	return run;
}

static bool park(struct nd_stream *stream, struct nd_packet *oldest)
{
	struct nd_reserve *reserve = &stream->home->reserve;

	if (oldest->pinned)
		return false;
	oldest->parked = nd_reserve_take(reserve, oldest->size, &stream->reserve_used);
	if (!nd_packet_is_parked(oldest))
		return false;

	nd_reserve_fill(reserve, oldest->parked, oldest->data, oldest->size, memcpy);
	if (stream->owner) {
		struct nd_packet_record *record = nd_packet_record(reserve, oldest->parked);

		*record = (struct nd_packet_record){
			.position = oldest->position, .size = oldest->size, .facts = oldest->facts};
		record->owner = stream->owner; /* before the source lets go of it */
	}
	stream->parked_count++;
	stream->tally.parked_bytes += oldest->size;
	atomic_exchange(&oldest->shared, NULL);
	nd_parking_release_oldest(stream);
	oldest->data = NULL;
	return true;
}

/* If this exchange comes before the one in `park`, the copy ended before the slot was released. */
bool nd_packet_read_shared(struct nd_packet *packet, void *to, size_t offset, size_t size)
{
	const uint8_t *data = packet->shared;

	if (!data)
		return false;
	memcpy(to, data + offset, size);
	return atomic_compare_exchange_strong(&packet->shared, &data, data);
}

bool nd_packet_park(struct nd_packet *packet)
{
	struct nd_stream *stream = packet->stream;

	if (nd_packet_is_parked(packet))
		return true;
	if (!stream->may_park || packet != oldest_held(stream) || !park(stream, packet))
		return false;
	nd_stream_wake(stream);
	return true;
}

bool nd_packet_is_untouched(const struct nd_packet *packet)
{
	struct nd_stream *stream = packet->stream;

	return stream->source->is_untouched && stream->source->is_untouched(stream, packet);
}

static bool sink_is_behind(struct nd_stream *stream, const struct nd_packet *oldest)
{
	uint64_t delay = PARK_DELAY + PARK_DELAY_PER_MIB * stream->backlog / ND_MIB;
	uint64_t waited = nd_loop_now(stream->loop) - oldest->taken_at;

	if (stream->parked_count > 0 || waited >= delay)
		return true;
	nd_loop_set_timer(stream->loop, &stream->park_timer, delay - waited);
	return false;
}

static enum nd_cause obstruction_cause(const struct nd_stream *stream,
				       const struct nd_packet *oldest)
{
	bool has_reserve =
		stream->may_park && stream->home->reserve.size > 0 && !(oldest && oldest->pinned);
	enum nd_cause cause = has_reserve ? ND_CAUSE_RESERVE_FULL : ND_CAUSE_RING_FULL;
	const struct nd_sink *sink;

	cds_list_for_each_entry(sink, &stream->closing, link)
		cause = MAX(cause, sink->fault);
	return stream->sink ? MAX(cause, stream->sink->fault) : cause;
}

/* Parking under a hung write lets the tracer overwrite the bytes being written. A sink that needs
 * stable bytes cannot allow that, so each packet is parked before it is written. */
static bool needs_copies(const struct nd_sink *sink)
{
	return sink && sink->needs_stable_bytes && sink->stream->may_park &&
	       sink->stream->source->occupancy;
}

bool nd_packet_awaits_copy(const struct nd_packet *packet)
{
	struct nd_stream *stream = packet->stream;

	if (!needs_copies(packet->sink) || nd_packet_is_parked(packet) || packet->copy_refused)
		return false;
	nd_stream_wake(stream);
	return true;
}

/* The stream's turn commits its present sink, but not those that are closing. */
static void copy_for_sinks(struct nd_stream *stream)
{
	bool wanted = needs_copies(stream->sink);
	struct nd_sink *sink, *next;
	struct nd_packet *packet;

	cds_list_for_each_entry(sink, &stream->closing, link)
		wanted |= needs_copies(sink);
	if (!wanted)
		return;
	while ((packet = oldest_held(stream)) && !packet->done && park(stream, packet))
		nd_stream_wake(stream);
	cds_list_for_each_entry(packet, &stream->held, order)
		packet->copy_refused = true;
	cds_list_for_each_entry_safe(sink, next, &stream->closing, link)
		if (needs_copies(sink))
			sink->ops->commit(sink);
}

static bool is_confirmed_late(struct nd_stream *stream, const struct nd_packet *oldest)
{
	const uint64_t waited = nd_loop_now(stream->loop) - oldest->taken_at;

	if (stream->parked_count >= nd_low_occupancy_count(stream->depth) ||
	    waited >= LATE_CONFIRMATION)
		return true;
	nd_loop_set_timer(stream->loop, &stream->park_timer, LATE_CONFIRMATION - waited);
	return false;
}

/* While confirmations are late, each packet will be parked anyway. Doing that at once keeps the
 * whole ring free, and saves the sink from reading the ring too. */
static void park_before_reading(struct nd_stream *stream)
{
	if (!stream->packets_may_stay || !stream->sink || !stream->sink->reads_early)
		return;
	for (size_t copied = 0; copied < 2 * BYTES_PER_TURN;) {
		struct nd_packet *oldest = oldest_held(stream);

		if (!oldest || oldest->done || !is_confirmed_late(stream, oldest) ||
		    !park(stream, oldest))
			return;
		copied += oldest->size;
		nd_stream_wake(stream);
	}
}

void nd_parking_relieve(struct nd_stream *stream)
{
	if (stream->backlog == 0)
		nd_loop_cancel_timer(stream->loop, &stream->park_timer);
	if (stream->backlog == 0 || !stream->source->occupancy)
		return;
	copy_for_sinks(stream);
	park_before_reading(stream);

	for (size_t copied = 0; copied < BYTES_PER_TURN;) {
		const enum nd_occupancy occupancy = stream->source->occupancy(stream);
		struct nd_packet *oldest = oldest_held(stream);

		if (occupancy == ND_OCCUPANCY_LOW)
			return;
		if (oldest ? oldest->done || (occupancy == ND_OCCUPANCY_HIGH &&
					      !sink_is_behind(stream, oldest))
			   : stream->turn.queued || !stream->lacks_packet)
			return;
		if (!oldest || !stream->may_park || !park(stream, oldest)) {
			stream->source->obstructed(stream, obstruction_cause(stream, oldest));
			if (stream->may_park && stream->home->reserve.size > 0)
				nd_loop_set_tick(stream->loop, &stream->park_timer, RETRY_PERIOD);
			return;
		}
		copied += oldest->size;
		nd_stream_wake(stream);
	}
}

static bool shed_from(struct nd_sink *sink, const struct nd_reserve *reserve)
{
	return sink && sink->ops->shed && sink->ops->shed(sink, nd_reserve_is_overdrawn(reserve));
}

/* Streams take turns: their newest packets lie side by side, so whole huge pages come free. */
bool nd_parking_shed(struct nd_reserve *reserve)
{
	struct nd_stream_home *home = ND_CONTAINER_OF(reserve, struct nd_stream_home, reserve);
	struct nd_stream *stream;
	struct nd_sink *sink;
	bool found;

	do {
		found = false;
		cds_list_for_each_entry(stream, &home->streams, link) {
			found |= shed_from(stream->sink, reserve);
			cds_list_for_each_entry(sink, &stream->closing, link)
				found |= shed_from(sink, reserve);
		}
	} while (found && nd_reserve_is_overdrawn(reserve));
	return found;
}
