/* SPDX-License-Identifier: GPL-2.0-only */
/* A data stream's nd_source_ops: which packet comes next, for which sink, and when the stream
 * ends. */
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/stream/data_stream_state.h"

/* How long a stop, rotation or snapshot waits for a writer to finish its event. */
#define WRITER_TIMEOUT ND_SECOND
#define SNAPSHOT_WRITER_TIMEOUT (60 * ND_MILLISECOND)
#define BLOCKED_RETRY ND_MILLISECOND

/* A ring that only a timer signals would give one ringful a period. While it has packets it is
 * looked at about as often as they come. */
#define MIN_LOOK_INTERVAL (250 * ND_MICROSECOND)
#define FIRST_LOOK_INTERVAL (4 * ND_MILLISECOND)
#define MAX_LOOK_INTERVAL (128 * ND_MILLISECOND)

void nd_data_stream_update_urgency(struct data_stream *data)
{
	if (is_urgent(data))
		nd_stream_request_flush(&data->stream.base);
	else
		nd_stream_cancel_flush(&data->stream.base);
}

/* A flush signals nothing on a ring that is woken by a timer. */
bool nd_data_stream_flush(struct data_stream *data, bool even_if_empty)
{
	if (data->writers_gone && data->reader.ring->ends_by_itself)
		return false;
	nd_stream_wake(&data->stream.base);
	return nd_ring_reader_flush(&data->reader, even_if_empty);
}

void nd_data_stream_look_again(struct nd_timer *timer)
{
	struct data_stream *data = ND_CONTAINER_OF(timer, struct data_stream, look);
	struct nd_ring *ring = data->reader.ring;

	nd_stream_wake(&data->stream.base);
	if (data->look_interval == 0)
		return;

	nd_ring_reader_look(&data->reader);
	if (nd_ring_reader_end(&data->reader) == data->end_at_look)
		data->look_interval += data->look_interval / 4;
	else
		data->look_interval = MAX(data->look_interval / 2, MIN_LOOK_INTERVAL);
	data->end_at_look = nd_ring_reader_end(&data->reader);

	if (data->look_interval <= MAX_LOOK_INTERVAL) {
		nd_loop_set_timer(data->stream.base.loop, timer, data->look_interval);
		return;
	}
	data->look_interval = 0;
	if (ring->ops->rest && data->stream.base.held_count == 0)
		ring->ops->rest(ring);
}

/* Of a snapshot straight from the ring. */
static void note_in_window(struct data_stream *data, const struct nd_packet *packet)
{
	struct nd_window *window = &data->stream.window;

	if (packet->facts.sequence != data->next_sequence || packet->copy)
		window->begin = packet->copy ? packet->facts.end : packet->facts.begin;
	window->first = MIN(window->first, packet->facts.begin);
	window->end = data->tracing == TRACING_STOPPED ? UINT64_MAX : packet->facts.end;
	data->next_sequence = packet->facts.sequence + 1;
}

static void note_packet(struct data_stream *data, struct nd_packet *packet)
{
	packet->empty = packet->facts.content_bits <= data->reader.ring->header_size * 8;
	if (!data->stream.drained) {
		note_in_window(data, packet);
		nd_closing_packet_note(&data->closing, packet);
		return;
	}
	if (data->stream.monitored)
		nd_flow_note(data->flow);
	nd_stall_watch_note_packet(&data->stalls, packet->position);
	if (data->stream.live && !packet->repeat)
		nd_live_note_packet(&data->live);
	if (data->reader.ring->woken_by_timer && data->look_interval == 0) {
		data->look_interval = FIRST_LOOK_INTERVAL;
		data->end_at_look = nd_ring_reader_end(&data->reader);
		nd_loop_set_timer(data->stream.base.loop, &data->look, data->look_interval);
	}
}

static bool gives_up_on_writers(struct data_stream *data)
{
	uint64_t waited = nd_loop_now(data->stream.base.loop) - data->blocked_since;

	if (!data->stream.snapshot && !data->reader.ring->repair_ops)
		return false; /* the kernel always finishes its events */
	if (data->writers_gone || nd_stall_watch_is_vacated(&data->stalls, data->reader.cursor))
		return true;
	return is_urgent(data) && data->blocked_at == data->reader.cursor &&
	       waited >= (data->stream.snapshot || data->request.sink ? SNAPSHOT_WRITER_TIMEOUT
								      : WRITER_TIMEOUT);
}

static void note_blocked(struct data_stream *data)
{
	struct nd_loop *loop = data->stream.base.loop;

	if (data->blocked_at != data->reader.cursor) {
		data->blocked_at = data->reader.cursor;
		data->blocked_since = nd_loop_now(loop);
		if (is_urgent(data))
			nd_stall_watch_poll(&data->stalls);
	}
	nd_stall_watch_note_activity(&data->stalls);
	if (is_urgent(data))
		nd_loop_set_timer(loop, &data->look, BLOCKED_RETRY);
}

/* A ring that was full when tracing stopped had no room for a last packet, which is the only place
 * where the trace can tell of the events discarded since the one before. */
static bool owes_loss_check(const struct data_stream *data)
{
	return (data->tracing != TRACING_ACTIVE || data->phase == PHASE_FINISHING) &&
	       !data->loss_checked && nd_stream_has_destination(&data->stream.base);
}

bool nd_data_stream_reveal_loss(struct data_stream *data)
{
	if (!owes_loss_check(data))
		return false;
	data->loss_checked = true;
	if (!nd_ring_reader_hides_loss(&data->reader) || !nd_data_stream_flush(data, true))
		return false;
	data->last_end = nd_ring_reader_end(&data->reader);
	return true;
}

static bool may_pass(struct data_stream *data, struct nd_rotation *rotation)
{
	if (data->reader.failed)
		return true;
	if (rotation->position > data->reader.cursor)
		return false;
	if (rotation->sink || !owes_loss_check(data))
		return true;
	if (data->stream.base.held_count > 0)
		return false;
	if (!nd_data_stream_reveal_loss(data))
		return true;
	rotation->position = nd_ring_reader_end(&data->reader);
	if (rotation->ended)
		rotation->ended->ends_at = rotation->position;
	data->rest_end = MAX(data->rest_end, rotation->position);
	return false;
}

void nd_data_stream_pass_rotations(struct data_stream *data)
{
	struct nd_rotation *rotation;

	while ((rotation = nd_lttng_stream_next_rotation(&data->stream)) &&
	       may_pass(data, rotation)) {
		if (!rotation->sink)
			nd_ring_reader_close_losses(&data->reader);
		data->stream.base.cut =
			(rotation->cuts && data->tracing == TRACING_ACTIVE) || data->reader.failed;
		nd_lttng_stream_pass_rotation(&data->stream, rotation);
		nd_data_stream_update_urgency(data);
	}
}

static void report_leftovers(struct data_stream *data)
{
	struct nd_ring_reader *reader = &data->reader;
	uint64_t left = reader->positions.produced - reader->cursor;

	if (left <= reader->ring->header_size)
		return;
	data->stream.base.cut = true;
	nd_log_error("%s: lost up to %s that was still in its ring when its trace was closed",
		     reader->name, nd_size_format(left).text);
}

/* A destroyed session's streams leave their chunk before they end, and only per-process rings end
 * with their program. Any other end, unless tracing had stopped, leaves programs unrecorded. */
static bool ends_too_soon(const struct data_stream *data)
{
	if (data->reader.failed || data->tracing != TRACING_ACTIVE)
		return data->reader.failed;
	return data->stream.orphaned || !data->per_process ||
	       nd_channels_lost_daemon(data->stream.channel->channels);
}

static void end(struct data_stream *data)
{
	if (data->stream.monitored) {
		data->stream.base.cut = ends_too_soon(data);
		nd_ring_reader_close_losses(&data->reader);
		report_leftovers(data);
	}
	nd_stall_watch_end(&data->stalls);
	nd_loop_cancel_timer(data->stream.base.loop, &data->look);
	nd_loop_cancel_timer(data->stream.base.loop, &data->switch_timer);
	nd_loop_cancel_timer(data->stream.base.loop, &data->live_timer);
	nd_loop_cancel_timer(data->stream.base.loop, &data->reclaim_timer);
	nd_lttng_stream_end(&data->stream);
}

void nd_data_stream_finish(struct nd_lttng_stream *stream)
{
	struct data_stream *data = data_of(stream);
	struct nd_ring *ring = data->reader.ring;

	if (has_ended(data) || data->phase == PHASE_FINISHING)
		return;
	if (ring->ops->has_ended && ring->ops->has_ended(ring))
		data->writers_gone = true;
	if (nd_stream_has_destination(&stream->base))
		nd_data_stream_flush(data,
				     data->tracing != TRACING_STOPPED && !ring->ends_by_itself);
	nd_ring_reader_look(&data->reader);

	/* Programs that are still writing could otherwise keep it going for ever. */
	data->last_end = nd_ring_reader_end(&data->reader);
	nd_data_stream_note(data, DATA_TOLD_TO_FINISH);
}

static void ran_dry(struct data_stream *data)
{
	struct nd_ring *ring = data->reader.ring;

	nd_stall_watch_note_caught_up(&data->stalls);
	if (data->stream.snapshot) {
		nd_ring_reader_close_losses(&data->reader);
		nd_stream_switch_sink(&data->stream.base, NULL);
		return;
	}
	if (data->stream.base.held_count > 0)
		return;
	if (data->stream.drained) {
		if (!data->reader.leaves_packets)
			nd_ring_reader_catch_up(&data->reader);
		if (ring->ops->has_ended && ring->ops->has_ended(ring))
			nd_data_stream_finish(&data->stream);
		if (nd_data_stream_reveal_loss(data))
			return;
	}
	if (data->phase != PHASE_FINISHING)
		return;
	/* The fix-up of a dead writer's packet can add one. */
	if (data->writers_gone && data->last_end < nd_ring_reader_end(&data->reader)) {
		data->last_end = nd_ring_reader_end(&data->reader);
		nd_stream_wake(&data->stream.base);
		return;
	}
	end(data);
}

bool nd_data_stream_has_packet(struct data_stream *data)
{
	const struct nd_ring_reader *reader = &data->reader;
	const struct nd_rotation *rotation = nd_lttng_stream_next_rotation(&data->stream);
	uint64_t end = data->stream.snapshot || data->phase == PHASE_FINISHING
			       ? data->last_end
			       : nd_ring_reader_end(reader);

	if (data->rest == REST_PAUSED && reader->cursor >= data->rest_end)
		return false;
	return nd_stream_has_destination(&data->stream.base) && !reader->failed &&
	       reader->cursor < (rotation ? rotation->position : end);
}

static bool waits_for_more(struct data_stream *data)
{
	const struct nd_stream *base = &data->stream.base;
	const uint64_t size = data->reader.ring->packet_size;

	if (data->batching.size < 2 || is_urgent(data) || !base->sink)
		return false;

	uint64_t delay = nd_batching_delay(&data->batching, data->reader.cursor / size,
					   nd_ring_reader_end(&data->reader) / size,
					   nd_loop_now(base->loop));
	if (delay > 0)
		nd_loop_set_timer(base->loop, &data->look, delay);
	else
		nd_loop_cancel_timer(base->loop, &data->look);
	return delay > 0;
}

static bool take_next(struct data_stream *data, struct nd_packet *packet)
{
	nd_ring_reader_look(&data->reader);
	nd_data_stream_pass_rotations(data);
	nd_data_stream_serve_history(data);
	if (!nd_data_stream_has_packet(data)) {
		if (data->stream.snapshot &&
		    nd_closing_packet_take(&data->closing, &data->reader, packet)) {
			data->stream.window.end = packet->facts.end;
			return true;
		}
		if (data->rest != REST_PAUSED)
			ran_dry(data);
		return false;
	}
	if (waits_for_more(data))
		return false;
	switch (nd_ring_reader_take(&data->reader, packet, gives_up_on_writers(data))) {
	case ND_READ_PACKET:
		packet->repeat = nd_data_stream_is_repeat(data, packet);
		note_packet(data, packet);
		return true;
	case ND_READ_SKIPPED:
		nd_stream_wake(&data->stream.base);
		break;
	case ND_READ_BLOCKED:
		note_blocked(data);
		break;
	}
	return false;
}

static bool take(struct nd_stream *base, struct nd_packet *packet)
{
	bool taken = take_next(data_of_base(base), packet);

	nd_data_stream_save(data_of_base(base), taken ? packet : NULL);
	return taken;
}

static void stored(struct nd_stream *base, const struct nd_packet *packet)
{
	data_of_base(base)->stored_time = packet->facts.end;
	if (packet->sink == base->sink)
		data_of_base(base)->stored_until =
			packet->position + data_of_base(base)->reader.ring->packet_size;
}

static void release(struct nd_stream *base, struct nd_packet *packet)
{
	struct data_stream *data = data_of_base(base);

	if (packet->copy && packet->copy == data->closing.bytes)
		data->closing.bytes = NULL;
	else
		nd_ring_reader_release(&data->reader, packet);

	/* The ring was full at the rotation, and has room now. */
	if (!data->chunk_dated && data->stream.monitored && !has_ended(data)) {
		data->chunk_dated = true;
		if (data->tracing != TRACING_STOPPED)
			nd_data_stream_flush(data, true);
	}
	nd_data_stream_save(data, NULL);
}

static void dropped(struct nd_stream *base, const struct nd_packet *packet)
{
	data_of_base(base)->reader.uncounted_losses += !packet->empty;
}

/* The session daemon waits for a snapshot's reply. */
static void count_events(struct nd_stream *base, struct nd_packet *packet)
{
	struct data_stream *data = data_of_base(base);

	if (data->stream.snapshot)
		nd_packet_counted(packet, -1);
	else
		nd_given_up_add(&data->given_up, packet);
}

static void finished(struct nd_stream *base)
{
	nd_given_up_end(&data_of_base(base)->given_up);
	nd_live_finish_stream(&data_of_base(base)->live);
}

static enum nd_occupancy occupancy(struct nd_stream *base)
{
	struct data_stream *data = data_of_base(base);
	struct nd_ring_reader *reader = &data->reader;
	const struct nd_ring *ring = reader->ring;

	if (!data->stream.monitored || has_ended(data))
		return ND_OCCUPANCY_LOW;
	if (data->rest == REST_PAUSED && ring->consumes_early && base->held_count > 0)
		return ND_OCCUPANCY_CRITICAL;
	nd_ring_reader_look(reader);

	uint64_t closed =
		(nd_ring_reader_end(reader) - reader->positions.consumed) / ring->packet_size;
	if (closed < ring->high_watermark)
		return ND_OCCUPANCY_LOW;
	if (closed < ring->high_watermark + MAX(ring->high_watermark / 2, 1))
		return ND_OCCUPANCY_HIGH;
	nd_batching_note_trouble(&data->batching, nd_loop_now(base->loop));
	return ND_OCCUPANCY_CRITICAL;
}

static bool is_untouched(struct nd_stream *base, const struct nd_packet *packet)
{
	const struct nd_ring_reader *reader = &data_of_base(base)->reader;
	struct nd_ring *ring = reader->ring;

	return !reader->failed && ring->ops->is_untouched &&
	       ring->ops->is_untouched(ring, packet->position);
}

/* The ring may fill up before it is sampled again. The first packet after that carries the count of
 * discarded events. */
static void obstructed(struct nd_stream *base, enum nd_cause cause)
{
	struct nd_ring_reader *reader = &data_of_base(base)->reader;
	struct nd_ring *ring = reader->ring;
	uint64_t room = ring->packet_count ?: USUAL_PACKET_COUNT;

	nd_loss_tracker_expect(&reader->losses, cause,
			       reader->positions.consumed + room * ring->packet_size,
			       reader->cursor);
}

static const char *describe(struct nd_stream *base, struct nd_stream_status *status)
{
	struct data_stream *data = data_of_base(base);
	struct nd_ring_reader *reader = &data->reader;

	nd_stall_watch_poll(&data->stalls);
	nd_stall_watch_describe(&data->stalls, &status->stall);
	if (!nd_stall_watch_is_undecided(&data->stalls))
		nd_ring_reader_update_losses(reader);
	if (data->stream.channel->slot->is_named)
		stpcpy(status->session, data->stream.channel->slot->session_name);
	status->cpu = data->stream.cpu;
	status->ring_size = reader->ring->packet_count * reader->ring->packet_size;
	status->ring_used = reader->positions.produced - reader->positions.consumed;
	return data->stream.label;
}

const struct nd_source_ops nd_data_stream_source = {
	.take = take,
	.release = release,
	.sink_closed = nd_lttng_stream_sink_closed,
	.finished = finished,
	.finish = nd_lttng_stream_finish,
	.stored = stored,
	.dropped = dropped,
	.count_events = count_events,
	.occupancy = occupancy,
	.is_untouched = is_untouched,
	.obstructed = obstructed,
	.describe = describe,
};
