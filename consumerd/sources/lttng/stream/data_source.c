/* SPDX-License-Identifier: GPL-2.0-only */
/* A data tap as its stream's source: which packet comes next, to which sink, and when it ends. */
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/stream/data_stream_state.h"

/* How long somebody who waits for the data lets a writer finish its event. */
#define PATIENCE ND_SECOND
#define PATIENCE_IN_SNAPSHOT (60 * ND_MILLISECOND)
#define BLOCKED_RETRY ND_MILLISECOND

/* A ring that only a timer signals would give one ringful a period. While it has packets it is
 * looked at about as often as they come. */
#define MIN_LOOK_INTERVAL (250 * ND_MICROSECOND)
#define FIRST_LOOK_INTERVAL (4 * ND_MILLISECOND)
#define MAX_LOOK_INTERVAL (128 * ND_MILLISECOND)

void nd_data_tap_update_urgency(struct data_tap *data)
{
	if (is_urgent(data))
		nd_stream_hurry(&data->tap.stream);
	else
		nd_stream_relax(&data->tap.stream);
}

/* A flush signals nothing on a ring that is woken by a timer. */
bool nd_data_tap_flush(struct data_tap *data, bool even_if_empty)
{
	if (data->writers_gone && data->reader.ring->ends_by_itself)
		return false;
	nd_stream_wake(&data->tap.stream);
	return nd_ring_reader_flush(&data->reader, even_if_empty);
}

void nd_data_tap_look_again(struct nd_timer *timer)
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

/* Of a snapshot straight from the ring. */
static void note_in_window(struct data_tap *data, const struct nd_packet *packet)
{
	struct nd_window *window = &data->tap.window;

	if (packet->facts.sequence != data->next_sequence || packet->copy)
		window->begin = packet->copy ? packet->facts.end : packet->facts.begin;
	window->first = MIN(window->first, packet->facts.begin);
	window->end = data->quiescent ? UINT64_MAX : packet->facts.end;
	data->next_sequence = packet->facts.sequence + 1;
}

static void note_packet(struct data_tap *data, struct nd_packet *packet)
{
	packet->empty = packet->facts.content_bits <= sizeof(struct nd_packet_header) * 8;
	if (!data->tap.drained) {
		note_in_window(data, packet);
		return;
	}
	if (data->tap.monitored)
		nd_flow_note(data->flow);
	nd_stall_watch_note_packet(&data->stalls, packet->position);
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

	if (!data->tap.snapshot && !data->reader.ring->mending)
		return false; /* the kernel always finishes its events */
	if (data->writers_gone || nd_stall_watch_is_vacated(&data->stalls, data->reader.cursor))
		return true;
	return is_urgent(data) && data->blocked_at == data->reader.cursor &&
	       waited >=
		       (data->tap.snapshot || data->recall.sink ? PATIENCE_IN_SNAPSHOT : PATIENCE);
}

static void note_blocked(struct data_tap *data)
{
	struct nd_loop *loop = data->tap.stream.loop;

	if (data->blocked_at != data->reader.cursor) {
		data->blocked_at = data->reader.cursor;
		data->blocked_since = nd_loop_now(loop);
		if (is_urgent(data))
			nd_stall_watch_rouse(&data->stalls);
	}
	nd_stall_watch_note_activity(&data->stalls);
	if (is_urgent(data))
		nd_loop_set_timer(loop, &data->look, BLOCKED_RETRY);
}

/* A ring that was full when tracing stopped had no room for a last packet, which is the only place
 * where the trace can tell of the events discarded since the one before. */
static bool owes_loss_check(const struct data_tap *data)
{
	return (data->awaited || data->finishing) && !data->loss_checked &&
	       nd_stream_has_outlet(&data->tap.stream);
}

bool nd_data_tap_reveal_loss(struct data_tap *data)
{
	if (!owes_loss_check(data))
		return false;
	data->loss_checked = true;
	if (!nd_ring_reader_hides_loss(&data->reader) || !nd_data_tap_flush(data, true))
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
	if (!nd_data_tap_reveal_loss(data))
		return true;
	pivot->position = nd_ring_reader_end(&data->reader);
	return false;
}

void nd_data_tap_pass_pivots(struct data_tap *data)
{
	struct nd_pivot *pivot;

	while ((pivot = nd_tap_next_pivot(&data->tap)) && may_pass(data, pivot)) {
		if (!pivot->sink)
			nd_ring_reader_close_ledger(&data->reader);
		data->tap.stream.cut = (pivot->cuts && !data->awaited) || data->reader.failed;
		nd_tap_pass_pivot(&data->tap, pivot);
		nd_data_tap_update_urgency(data);
	}
}

static void report_leftovers(struct data_tap *data)
{
	struct nd_ring_reader *reader = &data->reader;
	uint64_t left = reader->positions.produced - reader->cursor;

	if (left <= sizeof(struct nd_packet_header))
		return;
	data->tap.stream.cut = true;
	nd_log_error("%s: lost up to %s that was still in its ring when its trace was closed",
		     reader->name, nd_size_format(left).text);
}

/* A destroyed session's streams leave their chunk before they end, and only per-process rings end
 * with their program. Any other end, unless tracing had stopped, leaves programs unrecorded. */
static bool ends_too_soon(const struct data_tap *data)
{
	if (data->reader.failed || data->awaited)
		return data->reader.failed;
	return data->tap.orphaned || !data->per_process ||
	       nd_channels_lost_daemon(data->tap.channel->channels);
}

static void end(struct data_tap *data)
{
	if (data->tap.monitored) {
		data->tap.stream.cut = ends_too_soon(data);
		nd_ring_reader_close_ledger(&data->reader);
		report_leftovers(data);
	}
	nd_stall_watch_end(&data->stalls);
	nd_loop_cancel_timer(data->tap.stream.loop, &data->look);
	nd_loop_cancel_timer(data->tap.stream.loop, &data->switch_timer);
	nd_loop_cancel_timer(data->tap.stream.loop, &data->live_timer);
	nd_tap_end(&data->tap);
}

void nd_data_tap_finish(struct nd_tap *tap)
{
	struct data_tap *data = data_of(tap);
	struct nd_ring *ring = data->reader.ring;

	if (has_ended(data) || data->finishing)
		return;
	if (ring->ops->has_ended && ring->ops->has_ended(ring))
		data->writers_gone = true;
	if (nd_stream_has_outlet(&tap->stream))
		nd_data_tap_flush(data, !data->quiescent && !ring->ends_by_itself);
	nd_ring_reader_look(&data->reader);

	/* Programs that are still writing could otherwise keep it going for ever. */
	data->last_end = nd_ring_reader_end(&data->reader);
	data->finishing = true;
	data->loss_checked |= ring->ends_by_itself;
	nd_loop_cancel_timer(tap->stream.loop, &data->switch_timer);
	nd_loop_cancel_timer(tap->stream.loop, &data->live_timer);
	nd_data_tap_update_urgency(data);
}

static void ran_dry(struct data_tap *data)
{
	struct nd_ring *ring = data->reader.ring;

	nd_stall_watch_note_caught_up(&data->stalls);
	if (data->tap.snapshot) {
		nd_ring_reader_close_ledger(&data->reader);
		nd_stream_switch_sink(&data->tap.stream, NULL);
		return;
	}
	if (data->tap.stream.held_count > 0)
		return;
	if (data->tap.drained) {
		if (!data->reader.leaves_packets)
			nd_ring_reader_catch_up(&data->reader);
		if (ring->ops->has_ended && ring->ops->has_ended(ring))
			nd_data_tap_finish(&data->tap);
		if (nd_data_tap_reveal_loss(data))
			return;
	}
	if (data->finishing)
		end(data);
}

bool nd_data_tap_has_packet(struct data_tap *data)
{
	const struct nd_ring_reader *reader = &data->reader;
	const struct nd_pivot *pivot = nd_tap_next_pivot(&data->tap);
	uint64_t end =
		data->tap.snapshot || data->finishing ? data->last_end : nd_ring_reader_end(reader);

	return nd_stream_has_outlet(&data->tap.stream) && !reader->failed &&
	       reader->cursor < (pivot ? pivot->position : end);
}

static bool waits_for_more(struct data_tap *data)
{
	const struct nd_stream *stream = &data->tap.stream;
	const uint64_t size = data->reader.ring->packet_size;

	if (data->batching.size < 2 || is_urgent(data) || !stream->sink ||
	    !stream->sink->joins_packets)
		return false;

	uint64_t delay = nd_batching_delay(&data->batching, data->reader.cursor / size,
					   nd_ring_reader_end(&data->reader) / size,
					   nd_loop_now(stream->loop));
	if (delay > 0)
		nd_loop_set_timer(stream->loop, &data->look, delay);
	else
		nd_loop_cancel_timer(stream->loop, &data->look);
	return delay > 0;
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct data_tap *data = data_of_stream(stream);

	nd_ring_reader_look(&data->reader);
	nd_data_tap_pass_pivots(data);
	nd_data_tap_serve_history(data);
	if (!nd_data_tap_has_packet(data)) {
		ran_dry(data);
		return false;
	}
	if (waits_for_more(data))
		return false;
	switch (nd_ring_reader_take(&data->reader, packet, out_of_patience(data))) {
	case ND_READ_PACKET:
		note_packet(data, packet);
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
			nd_data_tap_flush(data, true);
	}
}

static void dropped(struct nd_stream *stream, const struct nd_packet *packet)
{
	data_of_stream(stream)->reader.uncounted_losses += !packet->empty;
}

/* The session daemon waits for a snapshot's reply. */
static void count_events(struct nd_stream *stream, struct nd_packet *packet)
{
	struct data_tap *data = data_of_stream(stream);

	if (data->tap.snapshot)
		nd_packet_counted(packet, -1);
	else
		nd_given_up_add(&data->given_up, packet);
}

static void finished(struct nd_stream *stream)
{
	nd_given_up_end(&data_of_stream(stream)->given_up);
	nd_live_finish_tap(&data_of_stream(stream)->live);
}

static enum nd_occupancy occupancy(struct nd_stream *stream)
{
	struct data_tap *data = data_of_stream(stream);
	struct nd_ring_reader *reader = &data->reader;
	const struct nd_ring *ring = reader->ring;

	if (!data->tap.monitored || has_ended(data))
		return ND_ROOMY;
	nd_ring_reader_look(reader);

	uint64_t closed =
		(nd_ring_reader_end(reader) - reader->positions.consumed) / ring->packet_size;
	if (closed < ring->crowd)
		return ND_ROOMY;
	if (closed < ring->crowd + MAX(ring->crowd / 2, 1))
		return ND_CROWDED;
	nd_batching_note_trouble(&data->batching, nd_loop_now(stream->loop));
	return ND_NEARLY_FULL;
}

static bool is_untouched(struct nd_stream *stream, const struct nd_packet *packet)
{
	const struct nd_ring_reader *reader = &data_of_stream(stream)->reader;
	struct nd_ring *ring = reader->ring;

	return !reader->failed && ring->ops->is_untouched &&
	       ring->ops->is_untouched(ring, packet->position);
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

	nd_stall_watch_rouse(&data->stalls);
	nd_stall_watch_describe(&data->stalls, &status->stall);
	if (!nd_stall_watch_is_undecided(&data->stalls))
		nd_ring_reader_update_losses(reader);
	status->cpu = data->tap.cpu;
	status->ring_size = reader->ring->packet_count * reader->ring->packet_size;
	status->ring_used = reader->positions.produced - reader->positions.consumed;
	return data->tap.label;
}

const struct nd_source_ops nd_data_tap_source = {
	.take = take,
	.release = release,
	.sink_closed = nd_tap_sink_closed,
	.finished = finished,
	.finish = nd_tap_finish,
	.dropped = dropped,
	.count_events = count_events,
	.occupancy = occupancy,
	.is_untouched = is_untouched,
	.obstructed = obstructed,
	.describe = describe,
};
