/* SPDX-License-Identifier: GPL-2.0-only */
/* A data tap's making, its timers, and the orders that it takes. */
#include "consumerd/sources/lttng/stream/data_stream_state.h"

#include <errno.h>
#include <stdlib.h>

static void signalled(struct nd_watch *watch, uint32_t events)
{
	struct data_tap *data = ND_CONTAINER_OF(watch, struct data_tap, tap.watch);
	struct nd_ring *ring = data->reader.ring;

	if (ring->ops->acknowledge)
		ring->ops->acknowledge(ring);
	nd_stream_wake(&data->tap.stream);
	if (events & EPOLLHUP) {
		data->writers_gone = true;
		nd_data_tap_finish(&data->tap);
	}
}

static void switch_packet(struct nd_timer *timer)
{
	struct data_tap *data = ND_CONTAINER_OF(timer, struct data_tap, switch_timer);

	nd_data_tap_flush(data, false);
	nd_loop_set_tick(data->tap.stream.loop, timer, data->switch_period);
}

/* Viewers merge streams by time, so each must show a packet or promise that it has none. The clock
 * is read first: an event that misses the flush is stamped later. */
static void serve_viewers(struct nd_timer *timer)
{
	struct data_tap *data = ND_CONTAINER_OF(timer, struct data_tap, live_timer);
	struct nd_ring_reader *reader = &data->reader;
	struct nd_lineage *lineage = data->tap.lineage;
	struct nd_ring_clock now;
	struct nd_error ignored; /* the reader will come across it too */

	nd_loop_set_tick(data->tap.stream.loop, timer, data->live_period);
	if (!lineage || reader->failed ||
	    reader->ring->ops->read_clock(reader->ring, &now, &ignored) < 0)
		return;
	if (data->tap.stream.sink)
		nd_data_tap_flush(data, false);
	nd_ring_reader_look(reader);
	if (reader->positions.produced == reader->cursor)
		lineage->ops->promise_quiet(lineage, now.time, now.stream_class);
}

static int start(struct nd_tap *tap, struct nd_sink *sink, struct nd_error *err)
{
	struct data_tap *data = data_of(tap);

	if (tap->drained && !tap->monitored)
		nd_history_open(&tap->stream.history, &tap->stream.home->histories);
	nd_given_up_init(&data->given_up, &data->reader, tap->channel);
	nd_stream_start(&tap->stream, sink);
	nd_stall_watch_start(&data->stalls);
	if (data->switch_period > 0)
		nd_loop_set_tick(tap->stream.loop, &data->switch_timer, data->switch_period);
	if (tap->live && data->live_period > 0)
		nd_loop_set_tick(tap->stream.loop, &data->live_timer, data->live_period);
	if (!tap->drained)
		return 0;
	/* The kernel reports a full ring as EPOLLPRI alone. */
	return nd_loop_watch(tap->stream.loop, &tap->watch, data->reader.ring->wait_fd,
			     EPOLLIN | EPOLLPRI | EPOLLET, err);
}

static bool heads_for_a_chunk(struct nd_tap *tap)
{
	if (cds_list_empty(&tap->pivots))
		return tap->stream.sink;
	return cds_list_entry(tap->pivots.prev, struct nd_pivot, link)->sink;
}

static void await(struct data_tap *data)
{
	if (!data->awaited)
		data->loss_checked = false;
	data->awaited = true;
	nd_data_tap_update_urgency(data);
}

static void rotate(struct nd_tap *tap, struct nd_pivot *pivot)
{
	struct data_tap *data = data_of(tap);
	struct nd_ring_reader *reader = &data->reader;

	/* After `stop --no-wait`, this is the first that a kernel stream hears of the stop. */
	if (!pivot->sink && !pivot->cuts)
		await(data);
	nd_ring_reader_look(reader);
	if (heads_for_a_chunk(tap)) {
		/* No file is left without a packet. */
		nd_data_tap_flush(data, !data->chunk_dated &&
						reader->positions.produced == reader->cursor);
		pivot->position = nd_ring_reader_end(reader);
	} else {
		pivot->position = reader->cursor;
	}
	cds_list_add_tail(&pivot->link, &tap->pivots);

	/* An empty packet dates the start of the new chunk. */
	data->chunk_dated = !pivot->sink || nd_data_tap_flush(data, true);
	nd_data_tap_pass_pivots(data);
	nd_data_tap_update_urgency(data);
}

static void take_snapshot(struct nd_tap *tap, struct nd_sink *sink)
{
	struct data_tap *data = data_of(tap);
	struct nd_ring_reader *reader = &data->reader;
	uint64_t limit = tap->snapshot->packet_limit, size = reader->ring->packet_size;

	if (tap->drained) {
		nd_data_tap_recall(data, sink);
		return;
	}
	if (!data->quiescent)
		nd_data_tap_flush(data, true);
	nd_ring_reader_look(reader);
	data->next_sequence = 0;
	reader->cursor = reader->positions.consumed;
	reader->ledger.last_time = reader->last_discarded = 0;
	data->last_end = nd_ring_reader_end(reader);
	if (limit > 0 && (data->last_end - reader->cursor) / size > limit)
		reader->cursor = data->last_end - limit * size;

	nd_stream_switch_sink(&tap->stream, sink);
	nd_data_tap_update_urgency(data);
}

static bool pending(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	if (has_ended(data))
		return !nd_stream_settled(&tap->stream);
	await(data);
	nd_ring_reader_look(&data->reader);
	return nd_data_tap_has_packet(data) || nd_tap_next_pivot(tap) ||
	       !nd_stream_settled(&tap->stream) || nd_data_tap_reveal_loss(data);
}

void nd_data_tap_quiesce(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	if (has_ended(data) || data->quiescent)
		return;
	if (heads_for_a_chunk(tap) || !tap->monitored)
		nd_data_tap_flush(data, true);
	data->quiescent = true;
	await(data);
}

void nd_data_tap_resume(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	if (has_ended(data))
		return;
	data->quiescent = data->awaited = data->loss_checked = false;
	nd_data_tap_update_urgency(data);
}

void nd_data_tap_mark_start(struct nd_tap *tap)
{
	nd_data_tap_resume(tap);
	if (!tap->monitored && !has_ended(data_of(tap)))
		nd_data_tap_flush(data_of(tap), true);
}

/* A monitored ring is simply drained: the rotation that follows erases the chunk. */
void nd_data_tap_clear(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	if (has_ended(data))
		return;
	nd_data_tap_flush(data, false);
	if (tap->monitored)
		return;
	if (tap->drained) {
		data->clear_end = nd_ring_reader_end(&data->reader);
	} else {
		data->reader.cursor = nd_ring_reader_end(&data->reader);
		nd_ring_reader_catch_up(&data->reader);
	}
	data->quiescent = false; /* the packet that ended the stream is gone */
}

void nd_data_tap_expect_end(struct nd_tap *tap)
{
	struct nd_ring *ring = data_of(tap)->reader.ring;

	if (tap->monitored && ring->ops->expect_end)
		ring->ops->expect_end(ring);
	else
		nd_data_tap_finish(tap);
}

void nd_data_tap_look_for_stall(struct nd_tap *tap)
{
	nd_stall_watch_rouse(&data_of(tap)->stalls);
}

void nd_data_tap_add_losses(struct nd_tap *tap, struct nd_losses *total)
{
	struct nd_ring_reader *reader = &data_of(tap)->reader;

	total->events += nd_ring_reader_lost_events(reader);
	for (size_t cause = 0; cause < ND_CAUSE_COUNT; cause++)
		total->packets += tap->stream.tally.lost[cause].packets;
}

bool nd_data_tap_shares_positions(struct nd_tap *tap)
{
	return data_of(tap)->reader.ring->shared_positions;
}

struct nd_ring_positions nd_data_tap_positions(struct nd_tap *tap)
{
	struct nd_ring_reader *reader = &data_of(tap)->reader;
	struct nd_ring_positions positions;
	struct nd_error ignored; /* the reader will come across it too */

	if (reader->failed || reader->ring->ops->sample(reader->ring, &positions, &ignored) < 0 ||
	    positions.consumed > positions.produced)
		return (struct nd_ring_positions){0};
	return positions;
}

static void free_tap(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	data->reader.ring->ops->free(data->reader.ring);
	nd_tap_deinit(tap);
	free(data);
}

int nd_data_tap_new(struct nd_tap **tap, const struct nd_tap_place *place, struct nd_ring *ring,
		    const struct nd_channel_settings *settings, struct nd_flow *flow,
		    struct nd_error *err)
{
	static const struct nd_tap_ops ops = {
		.start = start,
		.rotate = rotate,
		.take_snapshot = take_snapshot,
		.pending = pending,
		.finish = nd_data_tap_finish,
		.free = free_tap,
	};
	struct data_tap *data = malloc(sizeof(*data));

	if (!data) {
		ring->ops->free(ring);
		return nd_fail(err, -ENOMEM, "making stream %s", place->name);
	}
	*data = (struct data_tap){
		.reader.ring = ring,
		.flow = flow,
		.per_process = nd_channel_is_per_process(settings),
		.chunk_dated = true,
		.blocked_at = UINT64_MAX,
		.look.expire = nd_data_tap_look_again,
		.switch_timer.expire = switch_packet,
		.switch_period = settings->switch_period,
		.live.tap = &data->tap,
		.live_timer.expire = serve_viewers,
		.live_period = settings->live_period,
	};
	if (nd_tap_init(&data->tap, &ops, &nd_data_tap_source, place, ring->depth, err) < 0) {
		free_tap(&data->tap);
		return err->code;
	}
	if (nd_data_tap_can_keep_history(data)) {
		data->tap.drained = true;
		data->reader.leaves_packets = ring->survives_crash && ring->overwrites;
	}
	/* With a timer, somebody wants the events soon, or nothing signals each packet. */
	if (!ring->woken_by_timer && !settings->switch_period && !place->live)
		nd_batching_init(&data->batching, ring->packet_size, ring->depth);
	data->reader.consuming = data->tap.drained;
	data->reader.name = data->tap.label;
	data->reader.ledger.stream = &data->tap.stream;
	nd_stall_watch_init(&data->stalls, &data->tap, &data->reader);
	data->tap.packet_size = ring->packet_size;
	data->tap.packet_count = ring->packet_count;
	data->tap.stream.may_park = place->monitored && !ring->survives_crash;
	data->tap.watch.ready = signalled;
	*tap = &data->tap;
	return 0;
}
