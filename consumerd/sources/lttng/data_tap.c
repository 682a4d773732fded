/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/data_tap.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/sources/lttng/live.h"
#include "consumerd/sources/lttng/packet_header.h"
#include "consumerd/sources/lttng/reader.h"

#include <errno.h>
#include <stdlib.h>

/* How long somebody who waits for the data lets a writer finish its event. */
#define PATIENCE ND_SECOND
#define PATIENCE_IN_SNAPSHOT (60 * ND_MILLISECOND)
#define BLOCKED_RETRY ND_MILLISECOND

/* A ring that only a timer signals would give one ringful a period. While it has packets it is
 * looked at about as often as they come. */
#define MIN_LOOK_INTERVAL (250 * ND_MICROSECOND)
#define FIRST_LOOK_INTERVAL (4 * ND_MILLISECOND)
#define MAX_LOOK_INTERVAL (128 * ND_MILLISECOND)

enum {
	USUAL_PACKET_COUNT = 4
};

struct data_tap {
	struct nd_tap tap;
	struct nd_ring_reader reader;
	struct nd_flow *flow;

	bool quiescent; /* no packet may be stamped, as tracing has stopped */
	bool awaited;	/* from a stop to the next start */
	bool finishing;
	bool writers_gone;
	bool chunk_dated;  /* a packet was begun within the newest chunk */
	bool loss_checked; /* since it was last awaited */
	uint64_t last_end; /* of a snapshot, or of the stream once it is finishing */

	uint64_t blocked_at, blocked_since; /* a position, and a time */

	struct nd_timer look;
	uint64_t look_interval; /* 0 while the signals are enough */
	uint64_t end_at_look;

	struct nd_timer switch_timer;
	uint64_t switch_period;

	struct nd_live live;
	struct nd_timer live_timer;
	uint64_t live_period;
};

static struct data_tap *data_of(struct nd_tap *tap)
{
	return ND_CONTAINER_OF(tap, struct data_tap, tap);
}

static struct data_tap *data_of_stream(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct data_tap, tap.stream);
}

static bool has_ended(const struct data_tap *data)
{
	return data->tap.stream.ending;
}

static bool is_urgent(struct data_tap *data)
{
	return data->awaited || data->finishing || data->tap.snapshot ||
	       nd_tap_next_pivot(&data->tap);
}

static void update_urgency(struct data_tap *data)
{
	if (is_urgent(data))
		nd_stream_hurry(&data->tap.stream);
	else
		nd_stream_relax(&data->tap.stream);
}

/* A flush signals nothing on a ring that is woken by a timer. */
static bool flush(struct data_tap *data, bool even_if_empty)
{
	if (data->writers_gone && data->reader.ring->ends_by_itself)
		return false;
	nd_stream_wake(&data->tap.stream);
	return nd_ring_reader_flush(&data->reader, even_if_empty);
}

/* Taking packets */

static void look_again(struct nd_timer *timer)
{
	struct data_tap *data = ND_CONTAINER_OF(timer, struct data_tap, look);
	struct nd_ring *ring = data->reader.ring;

	nd_stream_wake(&data->tap.stream);
	if (data->look_interval == 0)
		return;

	nd_ring_reader_look(&data->reader);
	if (nd_ring_reader_end(&data->reader) == data->end_at_look)
		data->look_interval += data->look_interval / 4;
	else
		data->look_interval = MAX(data->look_interval / 2, MIN_LOOK_INTERVAL);
	data->end_at_look = nd_ring_reader_end(&data->reader);

	if (data->look_interval <= MAX_LOOK_INTERVAL) {
		nd_loop_set_timer(data->tap.stream.loop, timer, data->look_interval);
		return;
	}
	data->look_interval = 0;
	if (ring->ops->rest && data->tap.stream.held_count == 0)
		ring->ops->rest(ring);
}

static void note_packet(struct data_tap *data)
{
	if (!data->tap.monitored)
		return;
	nd_flow_note(data->flow);
	if (data->tap.live)
		nd_live_note_packet(&data->live);
	if (data->reader.ring->woken_by_timer && data->look_interval == 0) {
		data->look_interval = FIRST_LOOK_INTERVAL;
		data->end_at_look = nd_ring_reader_end(&data->reader);
		nd_loop_set_timer(data->tap.stream.loop, &data->look, data->look_interval);
	}
}

static bool out_of_patience(struct data_tap *data)
{
	uint64_t waited = nd_loop_now(data->tap.stream.loop) - data->blocked_since;

	if (!data->tap.snapshot && !data->reader.ring->ops->salvage)
		return false; /* the kernel always finishes its events */
	if (data->writers_gone)
		return true;
	return is_urgent(data) && data->blocked_at == data->reader.cursor &&
	       waited >= (data->tap.snapshot ? PATIENCE_IN_SNAPSHOT : PATIENCE);
}

static void note_blocked(struct data_tap *data)
{
	struct nd_loop *loop = data->tap.stream.loop;

	if (data->blocked_at != data->reader.cursor) {
		data->blocked_at = data->reader.cursor;
		data->blocked_since = nd_loop_now(loop);
	}
	if (is_urgent(data))
		nd_loop_set_timer(loop, &data->look, BLOCKED_RETRY);
}

/* A ring that was full when tracing stopped had no room for a last packet, which is the only place
 * where the trace can tell of the events discarded since the one before. */
static bool owes_loss_check(const struct data_tap *data)
{
	return (data->awaited || data->finishing) && !data->loss_checked && data->tap.stream.sink;
}

static bool reveal_loss(struct data_tap *data)
{
	if (!owes_loss_check(data))
		return false;
	data->loss_checked = true;
	if (!nd_ring_reader_hides_loss(&data->reader) || !flush(data, true))
		return false;
	data->last_end = nd_ring_reader_end(&data->reader);
	return true;
}

static bool may_pass(struct data_tap *data, struct nd_pivot *pivot)
{
	if (data->reader.failed)
		return true;
	if (pivot->position > data->reader.cursor)
		return false;
	if (pivot->sink || !owes_loss_check(data))
		return true;
	if (data->tap.stream.held_count > 0)
		return false;
	if (!reveal_loss(data))
		return true;
	pivot->position = nd_ring_reader_end(&data->reader);
	return false;
}

static void pass_pivots(struct data_tap *data)
{
	struct nd_pivot *pivot;

	while ((pivot = nd_tap_next_pivot(&data->tap)) && may_pass(data, pivot)) {
		if (!pivot->sink)
			nd_ledger_close(&data->reader.ledger);
		nd_tap_pass_pivot(&data->tap, pivot);
		update_urgency(data);
	}
}

static void report_leftovers(struct data_tap *data)
{
	struct nd_ring_reader *reader = &data->reader;
	uint64_t left = reader->positions.produced - reader->cursor;

	if (left <= sizeof(struct nd_packet_header))
		return;
	nd_log_error("%s: lost up to %s that was still in its ring when its trace was closed",
		     reader->name, nd_size_format(left).text);
}

static void end(struct data_tap *data)
{
	if (data->tap.monitored) {
		nd_ring_reader_update_losses(&data->reader);
		report_leftovers(data);
		nd_ledger_close(&data->reader.ledger);
	}
	nd_loop_cancel_timer(data->tap.stream.loop, &data->look);
	nd_loop_cancel_timer(data->tap.stream.loop, &data->switch_timer);
	nd_loop_cancel_timer(data->tap.stream.loop, &data->live_timer);
	nd_tap_end(&data->tap);
}

static void finish(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);
	struct nd_ring *ring = data->reader.ring;

	if (has_ended(data) || data->finishing)
		return;
	if (ring->ops->has_ended && ring->ops->has_ended(ring))
		data->writers_gone = true;
	if (tap->stream.sink)
		flush(data, !data->quiescent && !ring->ends_by_itself);
	nd_ring_reader_look(&data->reader);

	/* Programs that are still writing could otherwise keep it going for ever. */
	data->last_end = nd_ring_reader_end(&data->reader);
	data->finishing = true;
	data->loss_checked |= ring->ends_by_itself;
	nd_loop_cancel_timer(tap->stream.loop, &data->switch_timer);
	nd_loop_cancel_timer(tap->stream.loop, &data->live_timer);
	update_urgency(data);
}

static void ran_dry(struct data_tap *data)
{
	struct nd_ring *ring = data->reader.ring;

	if (data->tap.snapshot) {
		nd_ledger_close(&data->reader.ledger);
		nd_stream_switch_sink(&data->tap.stream, NULL);
		return;
	}
	if (data->tap.stream.held_count > 0)
		return;
	if (data->tap.monitored) {
		nd_ring_reader_catch_up(&data->reader);
		if (ring->ops->has_ended && ring->ops->has_ended(ring))
			finish(&data->tap);
		if (reveal_loss(data))
			return;
	}
	if (data->finishing)
		end(data);
}

static bool has_packet(struct data_tap *data)
{
	const struct nd_ring_reader *reader = &data->reader;
	const struct nd_pivot *pivot = nd_tap_next_pivot(&data->tap);
	uint64_t end =
		data->tap.snapshot || data->finishing ? data->last_end : nd_ring_reader_end(reader);

	return data->tap.stream.sink && !reader->failed &&
	       reader->cursor < (pivot ? pivot->position : end);
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct data_tap *data = data_of_stream(stream);

	nd_ring_reader_look(&data->reader);
	pass_pivots(data);
	if (!has_packet(data)) {
		ran_dry(data);
		return false;
	}
	switch (nd_ring_reader_take(&data->reader, packet, out_of_patience(data))) {
	case ND_READ_PACKET:
		note_packet(data);
		return true;
	case ND_READ_SKIPPED:
		nd_stream_wake(stream);
		break;
	case ND_READ_BLOCKED:
		note_blocked(data);
		break;
	}
	return false;
}

static void release(struct nd_stream *stream, struct nd_packet *packet)
{
	struct data_tap *data = data_of_stream(stream);

	nd_ring_reader_release(&data->reader, packet);

	/* The ring was full at the rotation, and has room now. */
	if (!data->chunk_dated && data->tap.monitored && !has_ended(data)) {
		data->chunk_dated = true;
		if (!data->quiescent)
			flush(data, true);
	}
}

static void dropped(struct nd_stream *stream, const struct nd_packet *packet)
{
	data_of_stream(stream)->reader.uncounted_losses +=
		packet->facts.content_bits > sizeof(struct nd_packet_header) * 8;
}

static void finished(struct nd_stream *stream)
{
	nd_live_finish_tap(&data_of_stream(stream)->live);
}

static bool crowded(struct nd_stream *stream)
{
	struct data_tap *data = data_of_stream(stream);
	struct nd_ring_reader *reader = &data->reader;

	if (!data->tap.monitored || has_ended(data))
		return false;
	nd_ring_reader_look(reader);
	return nd_ring_reader_end(reader) - reader->positions.consumed >=
	       reader->ring->crowd * reader->ring->packet_size;
}

/* The ring may fill the rest of the way without another look. The packet after that tells the
 * count. */
static void obstructed(struct nd_stream *stream, enum nd_cause cause)
{
	struct nd_ring_reader *reader = &data_of_stream(stream)->reader;
	struct nd_ring *ring = reader->ring;
	uint64_t room = ring->packet_count ?: USUAL_PACKET_COUNT;

	nd_ledger_blame(&reader->ledger, cause,
			reader->positions.consumed + room * ring->packet_size, reader->cursor);
}

static const char *describe(struct nd_stream *stream, struct nd_stream_status *status)
{
	struct data_tap *data = data_of_stream(stream);
	struct nd_ring_reader *reader = &data->reader;

	nd_ring_reader_update_losses(reader);
	status->cpu = data->tap.cpu;
	status->ring_size = reader->ring->packet_count * reader->ring->packet_size;
	status->ring_used = reader->positions.produced - reader->positions.consumed;
	return data->tap.label;
}

/* Orders */

static void signalled(struct nd_watch *watch, uint32_t events)
{
	struct data_tap *data = ND_CONTAINER_OF(watch, struct data_tap, tap.watch);
	struct nd_ring *ring = data->reader.ring;

	if (ring->ops->acknowledge)
		ring->ops->acknowledge(ring);
	nd_stream_wake(&data->tap.stream);
	if (events & EPOLLHUP) {
		data->writers_gone = true;
		finish(&data->tap);
	}
}

static void switch_packet(struct nd_timer *timer)
{
	struct data_tap *data = ND_CONTAINER_OF(timer, struct data_tap, switch_timer);

	flush(data, false);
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
		flush(data, false);
	nd_ring_reader_look(reader);
	if (reader->positions.produced == reader->cursor)
		lineage->ops->promise_quiet(lineage, now.time, now.stream_class);
}

static int start(struct nd_tap *tap, struct nd_sink *sink, struct nd_error *err)
{
	struct data_tap *data = data_of(tap);

	nd_stream_start(&tap->stream, sink);
	if (data->switch_period > 0)
		nd_loop_set_tick(tap->stream.loop, &data->switch_timer, data->switch_period);
	if (tap->live && data->live_period > 0)
		nd_loop_set_tick(tap->stream.loop, &data->live_timer, data->live_period);
	if (!tap->monitored)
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

static void rotate(struct nd_tap *tap, struct nd_pivot *pivot)
{
	struct data_tap *data = data_of(tap);
	struct nd_ring_reader *reader = &data->reader;

	nd_ring_reader_look(reader);
	if (heads_for_a_chunk(tap)) {
		/* No file is left without a packet. */
		flush(data, !data->chunk_dated && reader->positions.produced == reader->cursor);
		pivot->position = nd_ring_reader_end(reader);
	} else {
		pivot->position = reader->cursor;
	}
	cds_list_add_tail(&pivot->link, &tap->pivots);

	/* An empty packet dates the start of the new chunk. */
	data->chunk_dated = !pivot->sink || flush(data, true);
	pass_pivots(data);
	update_urgency(data);
}

static void take_snapshot(struct nd_tap *tap, struct nd_sink *sink)
{
	struct data_tap *data = data_of(tap);
	struct nd_ring_reader *reader = &data->reader;
	uint64_t limit = tap->snapshot->packet_limit, size = reader->ring->packet_size;

	if (!data->quiescent)
		flush(data, true);
	nd_ring_reader_look(reader);
	reader->cursor = reader->positions.consumed;
	reader->ledger.last_time = 0;
	data->last_end = nd_ring_reader_end(reader);
	if (limit > 0 && (data->last_end - reader->cursor) / size > limit)
		reader->cursor = data->last_end - limit * size;

	nd_stream_switch_sink(&tap->stream, sink);
	update_urgency(data);
}

static void await(struct data_tap *data)
{
	if (!data->awaited)
		data->loss_checked = false;
	data->awaited = true;
	update_urgency(data);
}

static bool pending(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	if (has_ended(data))
		return !nd_stream_settled(&tap->stream);
	await(data);
	nd_ring_reader_look(&data->reader);
	return has_packet(data) || nd_tap_next_pivot(tap) || !nd_stream_settled(&tap->stream) ||
	       reveal_loss(data);
}

void nd_data_tap_quiesce(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	if (has_ended(data) || data->quiescent)
		return;
	if (heads_for_a_chunk(tap) || !tap->monitored)
		flush(data, true);
	data->quiescent = true;
	await(data);
}

void nd_data_tap_resume(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	if (has_ended(data))
		return;
	data->quiescent = data->awaited = data->loss_checked = false;
	update_urgency(data);
}

void nd_data_tap_mark_start(struct nd_tap *tap)
{
	nd_data_tap_resume(tap);
	if (!tap->monitored && !has_ended(data_of(tap)))
		flush(data_of(tap), true);
}

/* A monitored ring is simply drained: the rotation that follows erases the chunk. */
void nd_data_tap_clear(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);

	if (has_ended(data))
		return;
	flush(data, false);
	if (tap->monitored)
		return;
	data->reader.cursor = nd_ring_reader_end(&data->reader);
	nd_ring_reader_catch_up(&data->reader);
	data->quiescent = false; /* the packet that ended the stream is gone */
}

void nd_data_tap_expect_end(struct nd_tap *tap)
{
	struct nd_ring *ring = data_of(tap)->reader.ring;

	if (tap->monitored && ring->ops->expect_end)
		ring->ops->expect_end(ring);
	else
		finish(tap);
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
	static const struct nd_source_ops source = {
		.take = take,
		.release = release,
		.sink_closed = nd_tap_sink_closed,
		.finished = finished,
		.finish = nd_tap_finish,
		.dropped = dropped,
		.crowded = crowded,
		.obstructed = obstructed,
		.describe = describe,
	};
	static const struct nd_tap_ops ops = {
		.start = start,
		.rotate = rotate,
		.take_snapshot = take_snapshot,
		.pending = pending,
		.finish = finish,
		.free = free_tap,
	};
	struct data_tap *data = malloc(sizeof(*data));

	if (!data) {
		ring->ops->free(ring);
		return nd_fail(err, -ENOMEM, "making stream %s", place->name);
	}
	*data = (struct data_tap){
		.reader = {.ring = ring, .consuming = place->monitored},
		.flow = flow,
		.chunk_dated = true,
		.blocked_at = UINT64_MAX,
		.look.expire = look_again,
		.switch_timer.expire = switch_packet,
		.switch_period = settings->switch_period,
		.live.tap = &data->tap,
		.live_timer.expire = serve_viewers,
		.live_period = settings->live_period,
	};
	if (nd_tap_init(&data->tap, &ops, &source, place, ring->depth, err) < 0) {
		free_tap(&data->tap);
		return err->code;
	}
	data->reader.name = data->tap.label;
	data->reader.ledger.stream = &data->tap.stream;
	data->tap.packet_size = ring->packet_size;
	data->tap.packet_count = ring->packet_count;
	data->tap.stream.may_park = place->monitored && !ring->survives_crash;
	data->tap.watch.ready = signalled;
	*tap = &data->tap;
	return 0;
}
