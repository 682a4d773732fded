/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/stream.h"
#include "common/cleanup.h"

#include <errno.h>
#include <stdlib.h>

/* After this many packets, the node's other streams have their turn. */
enum {
	PACKETS_PER_TURN = 16
};

static void release_done_packets(struct nd_stream *stream)
{
	while (stream->held_count > 0) {
		struct nd_packet *oldest =
			cds_list_first_entry(&stream->held, struct nd_packet, order);

		if (!oldest->done)
			return;
		nd_parking_release_oldest(stream);
		nd_parking_free_packet(stream, oldest);
	}
}

/* With a sink, the packet is safe whatever becomes of the copy. */
static void keep_in_history(struct nd_stream *stream, const struct nd_packet *packet)
{
	if (nd_history_keep(&stream->history, packet, nd_loop_now(stream->loop))) {
		stream->tally.kept_bytes += packet->size;
	} else if (!stream->sink) {
		nd_stream_count_loss(stream, ND_CAUSE_RESERVE_FULL,
				     (struct nd_loss_count){.packets = 1});
		if (stream->source->dropped)
			stream->source->dropped(stream, packet);
	}
}

static bool take_packet(struct nd_stream *stream)
{
	if (stream->ending || stream->held_count == stream->depth)
		return false;

	struct nd_packet *packet = nd_parking_new_packet(stream);
	stream->lacks_packet = !packet;
	if (!packet)
		return false;
	if (!stream->source->take(stream, packet)) {
		nd_parking_free_packet(stream, packet);
		return false;
	}
	if (packet->repeat) {
		cds_list_add_tail(&packet->order, &stream->held);
		stream->held_count++;
		packet->done = true;
		nd_stream_wake(stream);
		return true;
	}
	if (stream->may_park || stream->history.node)
		nd_reserve_file_note_flow(&stream->home->reserve.file, packet->size);
	if (stream->history.node)
		keep_in_history(stream, packet);
	if (!stream->sink) {
		stream->source->release(stream, packet);
		nd_parking_free_packet(stream, packet);
		return true;
	}
	cds_list_add_tail(&packet->order, &stream->held);
	stream->held_count++;
	stream->backlog += packet->size;
	packet->taken_at = nd_loop_now(stream->loop);
	packet->backlog = stream->backlog;
	packet->low_occupancy = stream->held_count <= nd_low_occupancy_count(stream->depth) &&
				stream->parked_count == 0;
	packet->sink = stream->sink;
	stream->sink->ops->queue(stream->sink, packet);
	return true;
}

static void finish(struct nd_stream *stream)
{
	nd_loop_cancel_turn(&stream->turn);
	nd_loop_cancel_timer(stream->loop, &stream->park_timer);
	nd_loop_cancel_timer(stream->loop, &stream->deadline.timer);
	cds_list_del(&stream->link);
	nd_history_close(&stream->history);
	if (stream->source->describe)
		nd_tally_add(&stream->home->tally, &stream->tally);
	stream->source->finished(stream);
}

static void start_deadline_timer(struct nd_stream *stream)
{
	if (stream->deadline.state != ND_DEADLINE_SET || stream->deadline.timer.set ||
	    nd_stream_settled(stream))
		return;
	stream->deadline.last_progress = nd_loop_now(stream->loop);
	nd_loop_set_timer(stream->loop, &stream->deadline.timer, ND_GIVE_UP_TIMEOUT);
}

static void check_deadline(struct nd_timer *timer)
{
	struct nd_stream *stream = ND_CONTAINER_OF(timer, struct nd_stream, deadline.timer);
	uint64_t waited = nd_loop_now(stream->loop) - stream->deadline.last_progress;

	if (nd_stream_settled(stream))
		return;
	if (waited >= ND_GIVE_UP_TIMEOUT)
		nd_stream_give_up(stream);
	else
		nd_loop_set_timer(stream->loop, timer, ND_GIVE_UP_TIMEOUT - waited);
}

static void take_turn(struct nd_turn *turn)
{
	struct nd_stream *stream = ND_CONTAINER_OF(turn, struct nd_stream, turn);
	unsigned count = 0;

	nd_crash_counter = stream->crashes;
	release_done_packets(stream);
	if (nd_history_move_inherited(&stream->history, ND_HISTORY_BYTES_PER_TURN))
		nd_stream_wake(stream);
	while (count < PACKETS_PER_TURN && take_packet(stream))
		count++;
	if (count == PACKETS_PER_TURN)
		nd_stream_wake(stream);
	nd_parking_relieve(stream);
	if (stream->backlog > 0 && stream->sink)
		stream->sink->ops->commit(stream->sink);
	start_deadline_timer(stream);
	nd_crash_counter = NULL;
	if (stream->ending && nd_stream_settled(stream))
		finish(stream);
}

static void park_timer_expired(struct nd_timer *timer)
{
	nd_stream_wake(ND_CONTAINER_OF(timer, struct nd_stream, park_timer));
}

int nd_stream_init(struct nd_stream *stream, const struct nd_source_ops *source,
		   struct nd_stream_home *home, unsigned depth, struct nd_error *err)
{
	static _Atomic uint64_t last_id;

	*stream = (struct nd_stream){
		.source = source,
		.home = home,
		.loop = home->loop,
		.id = ++last_id,
		.turn.run = take_turn,
		.packets = calloc(depth, sizeof(struct nd_packet)),
		.depth = depth,
		.spare = CDS_LIST_HEAD_INIT(stream->spare),
		.held = CDS_LIST_HEAD_INIT(stream->held),
		.closing = CDS_LIST_HEAD_INIT(stream->closing),
		.deadline.timer.expire = check_deadline,
		.park_timer.expire = park_timer_expired,
	};
	if (!stream->packets)
		return nd_fail(err, -ENOMEM, "making a stream");
	for (unsigned i = 0; i < depth; i++)
		cds_list_add_tail(&stream->packets[i].order, &stream->spare);
	return 0;
}

void nd_stream_deinit(struct nd_stream *stream)
{
	free(stream->packets);
	stream->packets = NULL;
}

void nd_stream_start(struct nd_stream *stream, struct nd_sink *sink)
{
	nd_loop_assert_owner(stream->loop);
	cds_list_add_tail(&stream->link, &stream->home->streams);
	nd_stream_switch_sink(stream, sink);
	nd_stream_wake(stream);
}

void nd_stream_requeue(struct nd_stream *stream, struct nd_packet *packet)
{
	packet->stream = stream;
	packet->sink = stream->sink;
	packet->taken_at = nd_loop_now(stream->loop);
	packet->backlog = stream->backlog += packet->size;
	stream->parked_count++;
	stream->sink->ops->queue(stream->sink, packet);
}

void nd_stream_wake(struct nd_stream *stream)
{
	nd_loop_ask_turn(stream->loop, &stream->turn);
}

void nd_stream_switch_sink(struct nd_stream *stream, struct nd_sink *sink)
{
	struct nd_sink *old = stream->sink;

	nd_loop_assert_owner(stream->loop);
	stream->sink = sink;
	if (sink) {
		sink->stream = stream;
		sink->gives_up = sink->erased || stream->deadline.state == ND_DEADLINE_PASSED;
	}
	if (old) {
		cds_list_add_tail(&old->link, &stream->closing);
		old->flush_requested = true;
		old->cut = stream->cut;
		stream->tally.cuts += stream->cut && !stream->resumes;
		old->ops->close(old);
	}
	if (sink)
		sink->ops->start(sink);
	start_deadline_timer(stream);
}

void nd_stream_request_flush(struct nd_stream *stream)
{
	nd_stream_wake(stream);
	if (stream->sink && !stream->sink->flush_requested) {
		stream->sink->flush_requested = true;
		stream->sink->ops->commit(stream->sink);
	}
}

void nd_stream_cancel_flush(struct nd_stream *stream)
{
	if (stream->sink)
		stream->sink->flush_requested = false;
}

static bool is_out_of_date(const struct nd_sink *sink)
{
	return sink->gives_up !=
	       (sink->erased || sink->stream->deadline.state == ND_DEADLINE_PASSED);
}

static struct nd_sink *sink_to_update(struct nd_stream *stream)
{
	struct nd_sink *sink;

	cds_list_for_each_entry(sink, &stream->closing, link)
		if (is_out_of_date(sink))
			return sink;
	return stream->sink && is_out_of_date(stream->sink) ? stream->sink : NULL;
}

/* A commit can close sinks, so the search begins anew after each. */
static void update_sinks(struct nd_stream *stream)
{
	for (struct nd_sink *sink; (sink = sink_to_update(stream));) {
		sink->gives_up = !sink->gives_up;
		sink->ops->commit(sink);
	}
}

void nd_stream_set_deadline(struct nd_stream *stream)
{
	if (stream->deadline.state == ND_DEADLINE_NONE)
		stream->deadline.state = ND_DEADLINE_SET;
	start_deadline_timer(stream);
}

void nd_stream_lift_deadline(struct nd_stream *stream)
{
	stream->deadline.state = ND_DEADLINE_NONE;
	nd_loop_cancel_timer(stream->loop, &stream->deadline.timer);
	update_sinks(stream);
}

void nd_stream_give_up(struct nd_stream *stream)
{
	stream->deadline.state = ND_DEADLINE_PASSED;
	update_sinks(stream);
}

void nd_stream_erase_chunk(struct nd_stream *stream, uint64_t chunk)
{
	struct nd_sink *sink;

	cds_list_for_each_entry(sink, &stream->closing, link)
		sink->erased |= sink->chunk == chunk;
	if (stream->sink)
		stream->sink->erased |= stream->sink->chunk == chunk;
	update_sinks(stream);
}

bool nd_stream_settled(const struct nd_stream *stream)
{
	nd_loop_assert_owner(stream->loop);
	return stream->held_count == 0 && stream->parked_count == 0 &&
	       stream->closing.next == &stream->closing && !stream->history.is_being_read &&
	       (!stream->sink || stream->sink->ops->settled(stream->sink));
}

void nd_stream_end(struct nd_stream *stream)
{
	stream->ending = true;
	nd_stream_switch_sink(stream, NULL);
	nd_stream_wake(stream);
}

void nd_stream_count_loss(struct nd_stream *stream, enum nd_cause cause, struct nd_loss_count count)
{
	nd_loop_assert_owner(stream->loop);
	stream->tally.lost[cause].events += count.events;
	stream->tally.lost[cause].packets += count.packets;
}

void nd_stream_record_loss(struct nd_stream *stream, const struct nd_loss *loss)
{
	if (stream->sink)
		stream->sink->ops->record_loss(stream->sink, loss);
	if (stream->history.node)
		nd_history_note_loss(&stream->history, loss);
}

void nd_stream_record_incident(struct nd_stream *stream, const struct nd_incident *incident)
{
	if (stream->sink && stream->sink->ops->record_incident)
		stream->sink->ops->record_incident(stream->sink, incident);
	if (stream->history.node)
		nd_history_note_incident(&stream->history, incident);
}

static void complete_packet(struct nd_packet *packet)
{
	struct nd_stream *stream = packet->stream;

	nd_loop_assert_owner(stream->loop);
	stream->backlog -= packet->size;
	packet->done = true;
	if (nd_packet_is_parked(packet) && !packet->lent)
		nd_parking_free_packet(stream, packet);
	nd_stream_wake(stream);
}

void nd_packet_stored(struct nd_packet *packet)
{
	struct nd_stream *stream = packet->stream;

	packet->stored = true;
	stream->deadline.last_progress = nd_loop_now(stream->loop);
	stream->tally.stored_packets += packet->after == 0;
	stream->tally.stored_bytes += packet->size;
	atomic_store_explicit(&stream->stored_bytes, stream->stored_bytes + packet->size,
			      memory_order_relaxed);
	if (stream->source->stored)
		stream->source->stored(stream, packet);
	complete_packet(packet);
}

void nd_packet_counted(struct nd_packet *packet, int64_t events)
{
	struct nd_decoded_count *total = &packet->stream->tally.decoded[packet->cause];
	const struct nd_loss loss = {
		.cause = packet->cause,
		.begin = packet->facts.begin,
		.end = packet->facts.end,
		.count.packets = 1,
		.decoded = {.packets = events >= 0, .events = (uint64_t)MAX(events, 0)},
	};

	total->packets += loss.decoded.packets;
	total->events += loss.decoded.events;
	if (packet->sink)
		packet->sink->ops->record_dropped(packet->sink, &loss);
	complete_packet(packet);
}

void nd_packet_dropped(struct nd_packet *packet, enum nd_cause cause)
{
	struct nd_stream *stream = packet->stream;
	bool is_loss = !packet->sink->erased;

	packet->cause = cause;
	if (!packet->sink->ops->record_dropped)
		packet->sink = NULL; /* it may close at any time now */
	if (is_loss)
		nd_stream_count_loss(stream, cause, (struct nd_loss_count){.packets = 1});
	if (is_loss && stream->source->dropped)
		stream->source->dropped(stream, packet);
	/* A packet that is shed must give its memory back at once. */
	if (is_loss && stream->source->count_events && cause != ND_CAUSE_DAMAGED_RING &&
	    cause != ND_CAUSE_RESERVE_FULL)
		stream->source->count_events(stream, packet);
	else
		nd_packet_counted(packet, -1);
}

void nd_sink_closed(struct nd_sink *sink, bool whole)
{
	struct nd_stream *stream = sink->stream;

	nd_loop_assert_owner(stream->loop);
	cds_list_del(&sink->link);
	nd_slot_free(ND_TAKE(sink->part));
	stream->source->sink_closed(stream, whole);
	nd_stream_wake(stream);
}
