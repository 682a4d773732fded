/* SPDX-License-Identifier: GPL-2.0-only */
/* A data stream's creation, its timers, and the commands that it takes. */
#include "consumerd/sources/lttng/stream/data_stream_state.h"

#include <errno.h>
#include <stdlib.h>

#define MIN_RECLAIM_PERIOD (250 * ND_MILLISECOND)

void nd_data_stream_note(struct data_stream *data, enum data_event event)
{
	switch (event) {
	case DATA_AWAITED:
	case DATA_LAST_PACKET_STAMPED:
		if (data->tracing == TRACING_ACTIVE)
			data->loss_checked = false;
		if (data->tracing != TRACING_STOPPED)
			data->tracing = event == DATA_AWAITED ? TRACING_STOPPING : TRACING_STOPPED;
		break;
	case DATA_CLEARED: /* with the packet that ended the stream */
		if (data->tracing == TRACING_STOPPED)
			data->tracing = TRACING_STOPPING;
		nd_data_stream_save(data, NULL);
		return;
	case DATA_RESTARTED:
		data->tracing = TRACING_ACTIVE;
		data->loss_checked = false;
		break;
	case DATA_TOLD_TO_FINISH:
		data->phase = PHASE_FINISHING;
		data->loss_checked |= data->reader.ring->ends_by_itself;
		nd_loop_cancel_timer(data->stream.base.loop, &data->switch_timer);
		nd_loop_cancel_timer(data->stream.base.loop, &data->live_timer);
		break;
	}
	nd_data_stream_update_urgency(data);
	nd_data_stream_save(data, NULL);
}

static void signalled(struct nd_watch *watch, uint32_t events)
{
	struct data_stream *data = ND_CONTAINER_OF(watch, struct data_stream, stream.watch);
	struct nd_ring *ring = data->reader.ring;

	nd_crash_counter = data->stream.base.crashes;
	if (ring->ops->acknowledge && !data->reader.failed)
		ring->ops->acknowledge(ring);
	nd_crash_counter = NULL;
	nd_stream_wake(&data->stream.base);
	if (events & EPOLLHUP) {
		data->writers_gone = true;
		nd_data_stream_finish(&data->stream);
	}
}

static void switch_packet(struct nd_timer *timer)
{
	struct data_stream *data = ND_CONTAINER_OF(timer, struct data_stream, switch_timer);

	nd_data_stream_flush(data, false);
	nd_loop_set_tick(data->stream.base.loop, timer, data->switch_period);
}

/* Viewers merge streams by time, so each must show a packet or promise that it has none. The clock
 * is read first: an event that misses the flush is stamped later. The first packet may be dated
 * back, so no promise comes before it. */
static void serve_viewers(struct nd_timer *timer)
{
	struct data_stream *data = ND_CONTAINER_OF(timer, struct data_stream, live_timer);
	struct nd_ring_reader *reader = &data->reader;
	struct nd_remote_stream *remote = data->stream.remote;
	struct nd_ring_clock now;
	struct nd_error ignored; /* the reader will come across it too */

	nd_loop_set_tick(data->stream.base.loop, timer, data->live_period);
	if (!remote || reader->failed ||
	    reader->ring->ops->read_clock(reader->ring, &now, &ignored) < 0)
		return;
	if (data->stream.base.sink)
		nd_data_stream_flush(data, false);
	nd_ring_reader_look(reader);
	if (reader->positions.produced == reader->cursor && reader->cursor > 0)
		remote->ops->promise_quiet(remote, now.time, now.stream_class);
}

static void schedule_reclaim(struct data_stream *data)
{
	if (data->reclaim_age > 0)
		nd_loop_set_tick(data->stream.base.loop, &data->reclaim_timer,
				 MAX(data->reclaim_age / 2, MIN_RECLAIM_PERIOD));
}

static void reclaim_old_packets(struct nd_timer *timer)
{
	struct data_stream *data = ND_CONTAINER_OF(timer, struct data_stream, reclaim_timer);

	nd_data_stream_reclaim(&data->stream, data->reclaim_age, data->stream.monitored);
	schedule_reclaim(data);
}

static int start(struct nd_lttng_stream *stream, struct nd_sink *sink, struct nd_error *err)
{
	struct data_stream *data = data_of(stream);

	if (stream->drained && !stream->monitored)
		nd_history_open(&stream->base.history, &stream->base.home->histories,
				stream->base.owner);
	nd_given_up_init(&data->given_up, &data->reader, stream->channel);
	nd_stream_start(&stream->base, sink);
	nd_stall_watch_start(&data->stalls);
	if (data->switch_period > 0)
		nd_loop_set_tick(stream->base.loop, &data->switch_timer, data->switch_period);
	if (stream->live && data->live_period > 0)
		nd_loop_set_tick(stream->base.loop, &data->live_timer, data->live_period);
	schedule_reclaim(data);
	if (!stream->drained)
		return 0;
	/* The kernel reports a full ring as EPOLLPRI alone. */
	return nd_loop_watch(stream->base.loop, &stream->watch, data->reader.ring->wait_fd,
			     EPOLLIN | EPOLLPRI | EPOLLET, err);
}

static bool heads_for_a_chunk(struct nd_lttng_stream *stream)
{
	if (cds_list_empty(&stream->rotations))
		return stream->base.sink;
	return cds_list_entry(stream->rotations.prev, struct nd_rotation, link)->sink;
}

static void rotate(struct nd_lttng_stream *stream, struct nd_rotation *rotation)
{
	struct data_stream *data = data_of(stream);
	struct nd_ring_reader *reader = &data->reader;

	/* After `stop --no-wait`, this is the first that a kernel stream hears of the stop. */
	if (!rotation->sink && !rotation->cuts)
		nd_data_stream_note(data, DATA_AWAITED);
	nd_ring_reader_look(reader);
	if (heads_for_a_chunk(stream)) {
		/* No file is left without a packet. */
		nd_data_stream_flush(data, !data->chunk_dated &&
						   reader->positions.produced == reader->cursor);
		rotation->position = nd_ring_reader_end(reader);
	} else {
		rotation->position = reader->cursor;
	}
	nd_lttng_stream_note_rotation(stream, rotation);
	cds_list_add_tail(&rotation->link, &stream->rotations);

	/* An empty packet dates the start of the new chunk. */
	data->chunk_dated = !rotation->sink || nd_data_stream_flush(data, true);
	nd_data_stream_pass_rotations(data);
	nd_data_stream_update_urgency(data);
}

static void take_snapshot(struct nd_lttng_stream *stream, struct nd_sink *sink)
{
	struct data_stream *data = data_of(stream);
	struct nd_ring_reader *reader = &data->reader;
	uint64_t limit = stream->snapshot->packet_limit, size = reader->ring->packet_size;

	if (stream->drained) {
		nd_data_stream_write_history(data, sink);
		return;
	}
	if (data->tracing != TRACING_STOPPED && !nd_closing_packet_plan(&data->closing, reader))
		nd_data_stream_flush(data, true);
	nd_ring_reader_look(reader);
	data->next_sequence = 0;
	/* A packet that a writer is still in stays in the ring through a clear. */
	reader->cursor = MAX(reader->positions.consumed, data->clear_end);
	reader->losses.last_time = reader->last_discarded = 0;
	data->last_end = nd_ring_reader_end(reader);
	if (limit > 0 && (data->last_end - reader->cursor) / size > limit)
		reader->cursor = data->last_end - limit * size;

	nd_stream_switch_sink(&stream->base, sink);
	nd_data_stream_update_urgency(data);
}

static bool pending(struct nd_lttng_stream *stream)
{
	struct data_stream *data = data_of(stream);

	if (has_ended(data))
		return !nd_stream_settled(&stream->base);
	nd_data_stream_note(data, DATA_AWAITED);
	nd_ring_reader_look(&data->reader);
	return nd_data_stream_has_packet(data) || nd_lttng_stream_next_rotation(stream) ||
	       !nd_stream_settled(&stream->base) || nd_data_stream_reveal_loss(data);
}

void nd_data_stream_quiesce(struct nd_lttng_stream *stream)
{
	struct data_stream *data = data_of(stream);

	if (has_ended(data) || data->tracing == TRACING_STOPPED)
		return;
	if (heads_for_a_chunk(stream) || !stream->monitored)
		nd_data_stream_flush(data, true);
	nd_data_stream_note(data, DATA_LAST_PACKET_STAMPED);
}

void nd_data_stream_resume(struct nd_lttng_stream *stream)
{
	struct data_stream *data = data_of(stream);

	if (!has_ended(data))
		nd_data_stream_note(data, DATA_RESTARTED);
}

void nd_data_stream_mark_start(struct nd_lttng_stream *stream)
{
	nd_data_stream_resume(stream);
	if (!stream->monitored && !has_ended(data_of(stream)))
		nd_data_stream_flush(data_of(stream), true);
}

/* A monitored ring is simply drained: the rotation that follows erases the chunk. */
void nd_data_stream_clear(struct nd_lttng_stream *stream)
{
	struct data_stream *data = data_of(stream);

	if (has_ended(data))
		return;
	nd_data_stream_flush(data, false);
	if (stream->monitored)
		return;
	data->clear_end = nd_ring_reader_end(&data->reader);
	if (!stream->drained) {
		data->reader.cursor = data->clear_end;
		nd_ring_reader_catch_up(&data->reader);
	}
	nd_data_stream_note(data, DATA_CLEARED);
}

void nd_data_stream_expect_end(struct nd_lttng_stream *stream)
{
	struct nd_ring *ring = data_of(stream)->reader.ring;

	if (stream->monitored && ring->ops->expect_end)
		ring->ops->expect_end(ring);
	else
		nd_data_stream_finish(stream);
}

void nd_data_stream_look_for_stall(struct nd_lttng_stream *stream)
{
	nd_stall_watch_poll(&data_of(stream)->stalls);
}

bool nd_data_stream_is_held_by(struct nd_lttng_stream *stream, uint32_t writer)
{
	const struct nd_ring_reader *reader = &data_of(stream)->reader;

	return reader->ring->owner_ops && !reader->failed &&
	       reader->ring->owner_ops->is_held_by(reader->ring, writer);
}

void nd_data_stream_note_exit(struct nd_lttng_stream *stream, uint32_t writer)
{
	if (nd_data_stream_is_held_by(stream, writer))
		nd_stall_watch_note_exit(&data_of(stream)->stalls, writer);
}

/* A ring that is drained has its events kept elsewhere, so none need be dropped. */
void nd_data_stream_reclaim(struct nd_lttng_stream *stream, uint64_t age, bool only_consumed)
{
	struct data_stream *data = data_of(stream);
	struct nd_ring_reader *reader = &data->reader;
	struct nd_ring *ring = reader->ring;

	if (has_ended(data) || stream->snapshot)
		return;
	nd_ring_reader_look(reader);
	if (reader->positions.produced > nd_ring_reader_end(reader) &&
	    (age == 0 || ring->ops->has_been_idle(ring, age)))
		nd_data_stream_flush(data, false);
	if (!reader->failed)
		ring->ops->reclaim(ring, age, !only_consumed && !stream->drained);
}

void nd_data_stream_count_reclaimed(struct nd_lttng_stream *stream, struct nd_memory_entry *entry)
{
	const struct nd_ring_reader *reader = &data_of(stream)->reader;

	entry->pending = 0;
	if (!has_ended(data_of(stream)) && !reader->failed)
		reader->ring->ops->count_reclaimed(reader->ring, entry);
}

void nd_data_stream_add_losses(struct nd_lttng_stream *stream, struct nd_losses *total)
{
	struct nd_ring_reader *reader = &data_of(stream)->reader;

	total->events += nd_ring_reader_lost_events(reader);
	total->packets += nd_data_stream_lost_packets(data_of(stream));
}

bool nd_data_stream_shares_positions(struct nd_lttng_stream *stream)
{
	return data_of(stream)->reader.ring->shared_positions;
}

struct nd_ring_positions nd_data_stream_positions(struct nd_lttng_stream *stream)
{
	struct nd_ring_reader *reader = &data_of(stream)->reader;
	struct nd_ring_positions positions;
	struct nd_error ignored; /* the reader will come across it too */

	if (reader->failed || reader->ring->ops->sample(reader->ring, &positions, &ignored) < 0 ||
	    positions.consumed > positions.produced)
		return (struct nd_ring_positions){0};
	return positions;
}

static void free_stream(struct nd_lttng_stream *stream)
{
	struct data_stream *data = data_of(stream);

	data->reader.ring->ops->free(data->reader.ring);
	nd_lttng_stream_deinit(stream);
	free(data);
}

int nd_data_stream_new(struct nd_lttng_stream **stream, const struct nd_lttng_stream_place *place,
		       struct nd_ring *ring, const struct nd_channel_settings *settings,
		       struct nd_flow *flow, struct nd_error *err)
{
	static const struct nd_lttng_stream_ops ops = {
		.start = start,
		.resume = nd_data_stream_go_on,
		.rest = nd_data_stream_rest,
		.rotate = rotate,
		.take_snapshot = take_snapshot,
		.pending = pending,
		.finish = nd_data_stream_finish,
		.free = free_stream,
	};
	struct data_stream *data = malloc(sizeof(*data));

	if (!data) {
		ring->ops->free(ring);
		return nd_fail(err, -ENOMEM, "making stream %s", place->name);
	}
	*data = (struct data_stream){
		.reader.ring = ring,
		.flow = flow,
		.per_process = nd_channel_is_per_process(settings),
		.chunk_dated = true,
		.blocked_at = UINT64_MAX,
		.look.expire = nd_data_stream_look_again,
		.switch_timer.expire = switch_packet,
		.switch_period = settings->switch_period,
		.reclaim_timer.expire = reclaim_old_packets,
		.reclaim_age = settings->reclaim_age,
		.live.stream = &data->stream,
		.live_timer.expire = serve_viewers,
		.live_period = settings->live_period,
	};
	if (nd_lttng_stream_init(&data->stream, &ops, &nd_data_stream_source, place, ring->depth,
				 sizeof(struct data_slot), err) < 0) {
		free_stream(&data->stream);
		return err->code;
	}
	if (nd_data_stream_can_keep_history(data)) {
		data->stream.drained = true;
		data->reader.leaves_packets = ring->survives_crash && ring->overwrites;
	}
	/* With a quick timer, somebody wants the events soon, or nothing signals each packet. */
	if (!ring->woken_by_timer && !place->live &&
	    (!settings->switch_period || settings->switch_period >= ND_SECOND))
		nd_batching_init(&data->batching, ring->packet_size, ring->depth);
	data->reader.consuming = data->stream.drained;
	data->reader.name = data->stream.label;
	data->reader.losses.stream = &data->stream.base;
	nd_stall_watch_init(&data->stalls, &data->stream, &data->reader);
	data->stream.packet_size = ring->packet_size;
	data->stream.packet_count = ring->packet_count;
	data->stream.base.may_park = place->monitored && !ring->survives_crash;
	data->stream.base.packets_may_stay =
		data->stream.base.may_park && nd_low_occupancy_count(ring->depth) > 0;
	data->stream.watch.ready = signalled;
	if (!data->stream.slot->moved_by)
		nd_data_stream_save(data, NULL);
	*stream = &data->stream;
	return 0;
}
