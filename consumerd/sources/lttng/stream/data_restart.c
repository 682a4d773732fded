/* SPDX-License-Identifier: GPL-2.0-only */
/* A data stream across a restart of its engine. A packet is in the ring until it is stored or has
 * a record in the reserve, and its sink's slot says which are stored. So the next engine requeues
 * the reserve's packets, reads the ring from its consumed position, and passes over repeats. */
#include "consumerd/sources/lttng/stream/data_stream_state.h"

#include "common/log.h"

#include <errno.h>

enum {
	MAX_CRASHES = 3
};

static struct data_slot *slot_of(const struct data_stream *data)
{
	return ND_CONTAINER_OF(data->stream.slot, struct data_slot, stream);
}

static bool parks_for_good(const struct nd_stream *base)
{
	return nd_reserve_file_can_be_kept(&base->home->reserve.file);
}

void nd_data_stream_save(struct data_stream *data, const struct nd_packet *taken)
{
	const struct nd_stream *base = &data->stream.base;
	const struct nd_packet *oldest = ND_FIRST(&base->held, struct nd_packet, order);
	const struct nd_ring_reader *reader = &data->reader;
	struct data_slot *slot = slot_of(data);

	slot->cursor = MAX(reader->cursor, data->taken_earlier);
	if (base->parked_count == 0 || parks_for_good(base))
		slot->oldest_held = oldest  ? oldest->position
				    : taken ? taken->position
					    : reader->cursor;
	slot->last_discarded = reader->last_discarded;
	slot->added_discards = reader->ring->added_discards;
	slot->uncounted_losses = reader->uncounted_losses;
	slot->losses = reader->losses;
	slot->lost_packets = nd_data_stream_lost_packets(data);
	slot->stored_bytes = atomic_load_explicit(&base->stored_bytes, memory_order_relaxed);
	slot->stored_time = data->stored_time;
	slot->clear_end = data->clear_end;
	slot->tracing = data->tracing;
	slot->drained = data->stream.drained;
	slot->chunk_dated = data->chunk_dated;
	slot->failed = atomic_load_explicit(&reader->failed, memory_order_relaxed);
}

static void restore(struct data_stream *data, const struct data_slot *slot)
{
	struct nd_ring_reader *reader = &data->reader;

	reader->last_discarded = slot->last_discarded;
	reader->ring->added_discards = slot->added_discards;
	reader->uncounted_losses = slot->uncounted_losses;
	reader->losses = slot->losses;
	reader->losses.stream = &data->stream.base;
	reader->failed = slot->failed;
	data->lost_earlier = slot->lost_packets;
	data->stream.base.stored_bytes = slot->stored_bytes;
	data->clear_end = slot->clear_end;
	data->stored_time = slot->stored_time;
	data->tracing = slot->tracing;
	data->chunk_dated = slot->chunk_dated;
	data->taken_earlier = slot->drained ? slot->cursor : 0;
}

/* A packet outside its sink's part belongs to a later part that was finished. */
static bool was_stored(const struct data_stream *data, const struct nd_packet *packet)
{
	const struct nd_sink *sink = data->stream.base.sink;
	const struct nd_stream_part *part = sink ? sink->part : NULL;

	return part && (packet->position < MAX(sink->next_position, part->begins_at) ||
			(part->ended_by && packet->position >= part->ends_at));
}

bool nd_data_stream_is_repeat(const struct data_stream *data, const struct nd_packet *packet)
{
	return packet->position < data->taken_earlier &&
	       (packet->position < data->inherited_until || was_stored(data, packet));
}

static void pass_rotations_up_to(struct nd_lttng_stream *stream, uint64_t position)
{
	struct nd_rotation *rotation;

	while ((rotation = nd_lttng_stream_next_rotation(stream)) && rotation->sink &&
	       (!stream->base.sink || rotation->position <= position))
		nd_lttng_stream_pass_rotation(stream, rotation);
}

static void take_inherited_packets(struct data_stream *data)
{
	struct nd_lttng_stream *stream = &data->stream;
	struct nd_packet *packet, *next;

	pass_rotations_up_to(stream, 0);
	cds_list_for_each_entry_safe(packet, next, &stream->inherited, link) {
		cds_list_del(&packet->link);
		data->inherited_until = packet->position + data->reader.ring->packet_size;
		pass_rotations_up_to(stream, packet->position);
		if (stream->base.history.node)
			cds_list_add_tail(&packet->link, &stream->base.history.inherited);
		else if (stream->base.sink && !was_stored(data, packet))
			nd_stream_requeue(&stream->base, packet);
		else
			nd_inherited_release(packet);
	}
}

static void set_aside_if_it_crashes(struct data_stream *data)
{
	struct nd_stream_slot *slot = data->stream.slot;
	struct nd_error err;

	if (slot->crashes == slot->crashes_seen)
		slot->crashes = 0;
	slot->crashes_seen = slot->crashes;
	if (slot->crashes < MAX_CRASHES || data->reader.failed)
		return;
	nd_reject(&err, -EFAULT, "%d engines in a row crashed while they drained it", MAX_CRASHES);
	nd_ring_reader_fail(&data->reader, &err);
}

void nd_data_stream_go_on(struct nd_lttng_stream *stream)
{
	struct data_stream *data = data_of(stream);
	const struct data_slot slot = *slot_of(data);
	const uint64_t size = data->reader.ring->packet_size;
	struct nd_rotation *last = cds_list_entry(stream->rotations.prev, struct nd_rotation, link);

	restore(data, &slot);
	if (!cds_list_empty(&stream->rotations) && !last->sink)
		last->position = MAX(last->position, data->taken_earlier);
	take_inherited_packets(data);

	uint64_t wanted = MAX(slot.oldest_held, data->inherited_until);
	if (stream->base.sink)
		wanted = MAX(wanted, ND_ROUND_UP(stream->base.sink->next_position, size));
	if (wanted < slot.cursor) /* those that were in hand may be gone */
		data->reader.losses.last_time = MIN(slot.losses.last_time, slot.stored_time);
	nd_ring_reader_resume(&data->reader, slot.drained && stream->drained ? wanted : UINT64_MAX);
	set_aside_if_it_crashes(data);
	nd_stall_watch_note_activity(&data->stalls); /* the last engine may have left a stall */
	nd_data_stream_update_urgency(data);
	nd_data_stream_save(data, NULL);
}

static uint64_t flushed_end(struct data_stream *data)
{
	if (data->tracing != TRACING_STOPPED && data->stream.base.sink)
		nd_data_stream_flush(data, false);
	nd_ring_reader_look(&data->reader);
	return nd_ring_reader_end(&data->reader);
}

/* A packet that a writer is still in can stay in the ring. */
static bool has_taken_all(struct data_stream *data)
{
	return !nd_data_stream_has_packet(data) || data->blocked_at == data->reader.cursor;
}

static bool catch_up(struct data_stream *data, bool stores_all)
{
	struct nd_stream *base = &data->stream.base;

	if (data->rest == REST_NOT_ASKED)
		data->rest_end = stores_all ? flushed_end(data) : data->reader.cursor;
	data->rest = REST_CATCHING_UP;
	nd_stream_request_flush(base);
	if (data->stored_until >= data->rest_end && cds_list_empty(&base->closing))
		return true;
	return has_taken_all(data) && nd_stream_settled(base);
}

static void pause_stream(struct data_stream *data, bool stores_all)
{
	struct nd_lttng_stream *stream = &data->stream;
	const struct nd_rotation *last =
		cds_list_entry(stream->rotations.prev, struct nd_rotation, link);

	data->rest = REST_PAUSED;
	data->rest_end = stores_all ? flushed_end(data) : data->reader.cursor;
	if (!cds_list_empty(&stream->rotations))
		data->rest_end = MAX(data->rest_end, last->position);
	nd_loop_cancel_watch(stream->base.loop, &stream->watch);
	nd_loop_cancel_timer(stream->base.loop, &data->switch_timer);
	nd_loop_cancel_timer(stream->base.loop, &data->live_timer);
	nd_loop_cancel_timer(stream->base.loop, &data->reclaim_timer);
}

bool nd_data_stream_rest(struct nd_lttng_stream *stream, enum nd_rest_step step, bool stores_all)
{
	struct data_stream *data = data_of(stream);
	const bool settles = stores_all || stream->remote ||
			     (stream->base.may_park && stream->base.home->reserve.size > 0 &&
			      !parks_for_good(&stream->base));

	if (!stream->monitored ||
	    !(settles || (data->reader.ring->consumes_early && step == ND_REST_PAUSE)))
		return true;
	if (has_ended(data) || data->phase == PHASE_FINISHING)
		return has_ended(data) && nd_stream_settled(&stream->base) &&
		       (step == ND_REST_CATCH_UP || nd_lttng_stream_save_remote(stream));
	if (step == ND_REST_CATCH_UP)
		return catch_up(data, stores_all);
	if (data->rest != REST_PAUSED)
		pause_stream(data, stores_all);
	nd_stream_request_flush(&stream->base);
	if (!settles)
		return stream->base.held_count == 0;
	if (!has_taken_all(data) || !nd_stream_settled(&stream->base))
		return false;
	return !stream->remote ||
	       (!nd_data_stream_has_packet(data) && cds_list_empty(&stream->rotations) &&
		!data->live.in_flight && nd_lttng_stream_save_remote(stream));
}
