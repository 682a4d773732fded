/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/stream.h"

#include "common/cleanup.h"
#include "common/clock.h"

#include <errno.h>
#include <stdio.h>

/* Indexes that no viewer waits for travel together, with a query of what has been written. */
#define REPORT_PERIOD (50 * ND_MILLISECOND)
#define FIRST_RETRY (250 * ND_MICROSECOND)

#define MARK_DELAY (250 * ND_MILLISECOND)
#define LINGER ND_SECOND

static struct nd_relayd_stream *stream_of(struct nd_remote_stream *remote)
{
	return ND_CONTAINER_OF(remote, struct nd_relayd_stream, remote);
}

void nd_relayd_stream_wake(struct nd_relayd_stream *stream)
{
	nd_loop_ask_turn(stream->data->loop, &stream->sender.turn);
}

static bool is_drained(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink)
{
	return sink->entered && !nd_relayd_next_packet(sink) && stream->confirmed == stream->sent;
}

bool nd_relayd_stream_has_stored(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink)
{
	return is_drained(stream, sink) && stream->unlogged_packets == 0;
}

/* A beacon `offset` cycles after the stream's last time, which tells viewers nothing new. */
static void repeat_last_time(struct nd_relayd_stream *stream, uint64_t offset)
{
	const struct nd_packet_facts *packet =
		&stream->indexes[(stream->sent - 1) % ND_RELAYD_WAITING_INDEXES].facts;
	const struct nd_packet_facts last =
		packet->end > stream->beacon.facts.end ? *packet : stream->beacon.facts;

	if (stream->content == ND_CONTENT_METADATA || last.end == 0)
		return;
	stream->beacon = (struct nd_relayd_index){
		.facts = {.end = last.end + offset, .stream_class = last.stream_class}};
	stream->has_beacon = true;
}

/* lttng-relayd shows viewers nothing more of a stream once that has no chunk, and does not tell
 * them. So a live stream stays until they have had time to read its last time, and then a mark: a
 * beacon just one cycle later. No live timer gives that, so `cat` knows that it has had all. */
static bool lingers(struct nd_relayd_stream *stream, const struct nd_relayd_sink *sink)
{
	const uint64_t now = nd_loop_now(stream->data->loop);

	if (stream->live && sink->link.next == &stream->sinks && !stream->session->failure) {
		if (!stream->lingers_since) { /* it drops a beacon that overtakes a packet */
			stream->lingers_since = now;
			repeat_last_time(stream, 0);
		} else if (now >= stream->lingers_since + MARK_DELAY && !stream->has_marked_end) {
			stream->has_marked_end = true;
			repeat_last_time(stream, 1);
		}
		if (now < stream->lingers_since + LINGER) {
			nd_loop_set_tick(stream->data->loop, &stream->timer, REPORT_PERIOD);
			return true;
		}
	}
	stream->lingers_since = 0;
	return false;
}

static void finish_sinks(struct nd_relayd_stream *stream)
{
	struct nd_relayd_sink *sink;

	while ((sink = nd_relayd_stream_sink(stream)) && sink->closing &&
	       is_drained(stream, sink) && !lingers(stream, sink)) {
		nd_relayd_stream_log_losses(stream);
		nd_relayd_sink_finish(sink, !stream->session->failure);
	}
}

/* A dead data connection leaves the control connection answering, so its silence is checked
 * separately. */
static void check_progress(struct nd_relayd_stream *stream)
{
	if (stream->session->failure ||
	    (!stream->sender.queued && stream->queried == stream->confirmed)) {
		stream->waiting_since = ND_NEVER;
		return;
	}

	uint64_t now = nd_loop_now(stream->data->loop);
	uint64_t last_delivery = nd_relayd_data_last_delivery(stream->data);
	stream->waiting_since = MIN(stream->waiting_since, now);
	nd_relayd_session_note_silence(stream->session, MAX(stream->waiting_since, last_delivery));
}

/* True if a flush is requested and every packet has been sent. */
static bool is_stop_pending(struct nd_relayd_stream *stream)
{
	struct nd_relayd_sink *sink = nd_relayd_stream_sink(stream);

	return sink && sink->sink.flush_requested && !nd_relayd_next_packet(sink) &&
	       !stream->session->failure;
}

static void timer_expired(struct nd_timer *timer)
{
	struct nd_relayd_stream *stream = ND_CONTAINER_OF(timer, struct nd_relayd_stream, timer);

	check_progress(stream);
	nd_relayd_stream_log_losses(stream);
	stream->report_due = true;
	if (is_stop_pending(stream))
		stream->flush_delay = MIN(MAX(2 * stream->flush_delay, FIRST_RETRY), REPORT_PERIOD);
	nd_relayd_stream_wake(stream);
}

static void set_timer(struct nd_relayd_stream *stream)
{
	struct nd_loop *loop = stream->data->loop;
	struct nd_timer *timer = &stream->timer;
	bool waits_to_send = stream->sender.queued && !stream->session->failure;

	if (stream->confirmed == stream->sent && !waits_to_send && stream->unlogged_packets == 0)
		return;
	if (!timer->set)
		nd_loop_set_tick(loop, timer, REPORT_PERIOD);
	if (is_stop_pending(stream) && !stream->answered &&
	    timer->due > nd_loop_now(loop) + stream->flush_delay)
		nd_loop_set_timer(loop, timer, stream->flush_delay);
}

static void free_stream(struct nd_relayd_stream *stream)
{
	if (stream->joined)
		nd_relayd_data_leave(&stream->sender);
	nd_loop_cancel_timer(stream->data->loop, &stream->timer);
	nd_slot_free(stream->slot);
	nd_relayd_session_unref(stream->session);
	free(stream);
}

static void send_packets(struct nd_relayd_stream *stream)
{
	if (!stream->session->failure && nd_relayd_stream_can_send(stream))
		nd_relayd_data_offer(stream->data, &stream->sender);
}

static void take_turn(struct nd_turn *turn)
{
	struct nd_relayd_stream *stream =
		ND_CONTAINER_OF(turn, struct nd_relayd_stream, sender.turn);
	bool failed = stream->session->failure;

	if (!stream->answered) {
		if (failed)
			nd_relayd_stream_give_up(stream);
		finish_sinks(stream);
		if (!failed)
			nd_relayd_stream_submit_next(stream);
	}
	if (stream->released && !stream->answered && !stream->has_handle) {
		free_stream(stream);
		return;
	}
	send_packets(stream);
	set_timer(stream);
}

void nd_relayd_stream_commit(struct nd_relayd_stream *stream)
{
	send_packets(stream);
	nd_relayd_stream_wake(stream);
}

/* The first request is made at once, so that it is ahead of the chunk's `publish`. */
void nd_relayd_stream_add_sink(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink)
{
	cds_list_add_tail(&sink->link, &stream->sinks);
	stream->has_marked_end = false;
	nd_relayd_stream_wake(stream);
	if (stream->joined)
		return;
	stream->joined = true;
	if (stream->is_in_first_chunk) {
		stream->chunk = nd_relayd_chunk_ref(sink->chunk);
		sink->entered = true;
	}
	nd_relayd_data_join(stream->data, &stream->sender);
	if (stream->content != ND_CONTENT_METADATA)
		nd_relayd_data_connect(stream->data);
	nd_relayd_stream_submit_next(stream);
}

static void describe(struct nd_remote_stream *remote, uint64_t count)
{
	stream_of(remote)->described = stream_of(remote)->sent_earlier + count;
	nd_relayd_stream_wake(stream_of(remote));
}

static void promise_quiet(struct nd_remote_stream *remote, uint64_t time, uint64_t stream_class)
{
	struct nd_relayd_stream *stream = stream_of(remote);

	if (stream->lingers_since || stream->has_marked_end)
		return;
	stream->beacon =
		(struct nd_relayd_index){.facts = {.end = time, .stream_class = stream_class}};
	stream->has_beacon = true;
	nd_relayd_stream_wake(stream);
}

static bool save(struct nd_remote_stream *remote)
{
	struct nd_relayd_stream *stream = stream_of(remote);
	const struct nd_relayd_sink *sink = nd_relayd_stream_sink(stream);

	stream->has_beacon = false;
	if (!stream->session->failure &&
	    (stream->answered || stream->sender.turn.queued || (!sink && stream->chunk)))
		return false;
	*stream->slot = (struct nd_relayd_stream_slot){
		.is_saved = true,
		.has_handle = stream->has_handle,
		.has_been_added = stream->has_been_added,
		.is_in_chunk = stream->chunk,
		.handle = stream->handle,
		.sent = stream->sent,
		.rotate_position = stream->rotate_position,
		.metadata_version = stream->metadata_version,
		.file_size = stream->file_size,
		.file_count = stream->file_count,
	};
	return true;
}

static void take_up(struct nd_relayd_stream *stream)
{
	struct nd_relayd_stream_slot *slot = stream->slot;

	if (slot->is_saved && !stream->session->failure) {
		stream->has_handle = slot->has_handle;
		stream->has_been_added = slot->has_been_added;
		stream->is_in_first_chunk = slot->is_in_chunk;
		stream->handle = slot->handle;
		stream->sent = stream->indexed = stream->queried = stream->confirmed = slot->sent;
		stream->sent_earlier = stream->described = slot->sent;
		stream->rotate_position = slot->rotate_position;
		stream->metadata_version = slot->metadata_version;
		stream->file_size = slot->file_size;
		stream->file_count = slot->file_count;
	}
	slot->is_saved = false;
}

static void released(struct nd_task *task)
{
	struct nd_relayd_stream *stream = ND_CONTAINER_OF(task, struct nd_relayd_stream, release);

	stream->released = stream->ending = true;
	nd_relayd_stream_wake(stream);
}

static void release(struct nd_remote_stream *remote)
{
	nd_loop_post(stream_of(remote)->data->loop, &stream_of(remote)->release);
}

static int describe_stream(struct nd_relayd_stream_facts *facts, const char *domain,
			   const struct nd_sink_request *request, struct nd_error *err)
{
	const char *directory = request->directory;

	if (snprintf(facts->name, sizeof(facts->name), "%s", request->name) >=
		    ND_RELAYD_NAME_SIZE ||
	    snprintf(facts->path, sizeof(facts->path), "%s%s%s", domain, *directory ? "/" : "",
		     directory) >= ND_RELAYD_PATH_SIZE)
		return nd_reject(err, -ENAMETOOLONG, "%s/%s is too long a name for lttng-relayd",
				 directory, request->name);
	facts->file_size_limit = request->file_size_limit;
	if (facts->file_size_limit > 0)
		facts->file_count_limit = request->file_count_limit ?: ND_RELAYD_UNLIMITED_FILES;
	return 0;
}

int nd_relayd_stream_new(struct nd_relayd_stream **result, struct nd_relayd_chunk *chunk,
			 const struct nd_sink_request *request, struct nd_error *err)
{
	static const struct nd_remote_stream_ops ops = {
		.describe = describe,
		.promise_quiet = promise_quiet,
		.save = save,
		.release = release,
	};
	ND_CLEANUP(nd_freep) struct nd_relayd_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return nd_fail(err, -ENOMEM, "preparing %s", request->name);
	*stream = (struct nd_relayd_stream){
		.remote.ops = &ops,
		.content = request->content,
		.live = request->live,
		.sender = {.send = nd_relayd_stream_send, .turn.run = take_turn},
		.sinks = CDS_LIST_HEAD_INIT(stream->sinks),
		.release.run = released,
		.timer.expire = timer_expired,
		.waiting_since = ND_NEVER,
	};
	if (describe_stream(&stream->facts, chunk->domain, request, err) < 0 ||
	    nd_relayd_session_route(chunk->session, request, &stream->data, &stream->disk_queue,
				    err) < 0)
		return err->code;
	stream->slot =
		nd_slot_adopt(request->kept_stream, ND_SLOT_RELAYD_STREAM, sizeof(*stream->slot));
	if (!stream->slot)
		return nd_fail(err, -ENOMEM, "preparing %s", request->name);
	stream->session = nd_relayd_session_ref(chunk->session);
	take_up(stream);
	*result = ND_TAKE(stream);
	return 0;
}
