/* SPDX-License-Identifier: GPL-2.0-only */
/* What a stream says on the control connection, and what it makes of the answers. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/sinks/relayd/stream.h"

#define MAX_QUERY_PAUSE ND_SECOND

static void request_done(struct nd_task *task)
{
	struct nd_relayd_stream *stream =
		ND_CONTAINER_OF(task, struct nd_relayd_stream, item.request.done);
	void (*answered)(struct nd_relayd_stream *) = ND_TAKE(stream->answered);

	if (stream->item.request.succeeded)
		answered(stream);
	nd_relayd_stream_wake(stream);
}

static struct nd_relayd_message *new_message(struct nd_relayd_stream *stream)
{
	nd_relayd_message_clear(&stream->item.request.message);
	return &stream->item.request.message;
}

/* `entering` may be NULL. */
static void submit(struct nd_relayd_stream *stream, void (*answered)(struct nd_relayd_stream *),
		   struct nd_relayd_chunk *entering)
{
	stream->answered = answered;
	stream->item.request.home = stream->data->loop;
	stream->item.request.done.run = request_done;
	nd_relayd_queue_submit(&stream->session->queue, &stream->item,
			       entering ? ND_RELAYD_ENTERS : ND_RELAYD_ANY_TIME,
			       entering ? &entering->state : NULL);
}

/* Moving between chunks */

/* lttng-relayd never completes the rotation of a stream that has had no packet. */
static bool can_rotate(struct nd_relayd_stream *stream)
{
	return stream->has_handle && (stream->content == ND_CONTENT_METADATA || stream->sent > 0);
}

static void left(struct nd_relayd_stream *stream)
{
	nd_relayd_chunk_unref(ND_TAKE(stream->chunk));
	stream->file_size = stream->file_count = 0;
}

static void closed(struct nd_relayd_stream *stream)
{
	left(stream);
	stream->has_handle = false;
}

static void entered(struct nd_relayd_stream *stream)
{
	struct nd_relayd_sink *sink = nd_relayd_stream_sink(stream);

	left(stream);
	stream->chunk = nd_relayd_chunk_ref(sink->chunk);
	sink->entered = true;
	nd_stream_wake(sink->sink.stream);
}

static void added(struct nd_relayd_stream *stream)
{
	stream->handle = stream->item.request.answer.handle;
	stream->has_handle = true;
	entered(stream);
}

static void enter(struct nd_relayd_stream *stream, struct nd_relayd_chunk *chunk)
{
	struct nd_relayd_message *message = new_message(stream);

	if (can_rotate(stream)) {
		nd_relayd_put_rotate(message, stream->handle, &chunk->id, stream->rotate_position);
		submit(stream, entered, chunk);
		return;
	}
	if (stream->has_handle)
		nd_relayd_put_close_stream(message, stream->handle, 0);
	nd_relayd_put_add_stream(message, &stream->facts, chunk->id);
	if (stream->live && stream->has_been_added)
		nd_relayd_put_streams_sent(message);
	stream->has_been_added = true;
	submit(stream, added, chunk);
}

static void leave(struct nd_relayd_stream *stream)
{
	if (stream->ending || !can_rotate(stream)) {
		nd_relayd_put_close_stream(new_message(stream), stream->handle, stream->sent);
		submit(stream, closed, NULL);
	} else {
		nd_relayd_put_rotate(new_message(stream), stream->handle, NULL,
				     stream->rotate_position);
		submit(stream, left, NULL);
	}
}

/* Metadata */

static void metadata_written(struct nd_relayd_stream *stream)
{
	nd_relayd_stream_packet_sent(stream, nd_relayd_next_packet(nd_relayd_stream_sink(stream)));
}

/* Metadata is never parked, so the control connection's thread can read it where it is. */
static void send_metadata(struct nd_relayd_stream *stream, const struct nd_packet *packet)
{
	struct nd_relayd_message *message = new_message(stream);

	if (packet->restarts)
		nd_relayd_put_reset_metadata(message, stream->handle, ++stream->metadata_version);
	nd_relayd_put_metadata(message, stream->handle, packet->data, packet->size);
	submit(stream, metadata_written, NULL);
}

/* Indexes, beacons and confirmation */

static void reported(struct nd_relayd_stream *stream)
{
	/* The replies say no more than that it worked. */
}

/* lttng-relayd reads no packets while it has commands, so thousands of streams that kept asking
 * would starve what they ask about. Each pauses for twice as long as its answer took. */
static void reported_and_queried(struct nd_relayd_stream *stream)
{
	uint64_t now = nd_loop_now(stream->data->loop);

	if (stream->item.request.answer.pending) {
		stream->next_query_at = now + MIN(2 * (now - stream->queried_at), MAX_QUERY_PAUSE);
		return;
	}
	stream->confirmed = stream->queried;
	stream->waiting_since = ND_NEVER;
	stream->flush_delay = 0;
	nd_stream_wake(nd_relayd_stream_sink(stream)->sink.stream);
}

/* An index shows its packet to viewers, who need the metadata first. */
static uint64_t ready_indexes(struct nd_relayd_stream *stream)
{
	return (stream->live ? MIN(stream->sent, stream->described) : stream->sent) -
	       stream->indexed;
}

static bool may_send_beacon(struct nd_relayd_stream *stream)
{
	struct nd_relayd_sink *sink = nd_relayd_stream_sink(stream);

	return stream->has_beacon && stream->has_handle && stream->indexed == stream->sent &&
	       (!sink ||
		(!nd_relayd_next_packet(sink) && (!sink->closing || stream->lingers_since)));
}

/* A busy stream's newest packet is always still on its way, so a query is repeated as it was. */
static bool put_query(struct nd_relayd_stream *stream, struct nd_relayd_message *message)
{
	uint64_t now = nd_loop_now(stream->data->loop);

	if (stream->confirmed == stream->indexed || now < stream->next_query_at)
		return false;
	if (stream->queried == stream->confirmed)
		stream->queried = stream->indexed;
	stream->queried_at = now;
	nd_relayd_put_data_pending(message, stream->handle, stream->queried);
	return true;
}

static void report(struct nd_relayd_stream *stream)
{
	uint64_t ready = ready_indexes(stream);

	if (!stream->report_due && ready < (stream->live ? 1 : ND_RELAYD_INDEXES_PER_MESSAGE) &&
	    !may_send_beacon(stream))
		return;

	struct nd_relayd_message *message = new_message(stream);
	for (ready = MIN(ready, ND_RELAYD_INDEXES_PER_MESSAGE); ready > 0;
	     ready--, stream->indexed++)
		nd_relayd_put_index(message, stream->handle, stream->indexed,
				    &stream->indexes[stream->indexed % ND_RELAYD_WAITING_INDEXES]);
	if (may_send_beacon(stream)) {
		nd_relayd_put_index(message, stream->handle, stream->sent - 1, &stream->beacon);
		stream->has_beacon = false;
	}

	bool query = stream->report_due && put_query(stream, message);
	stream->report_due = false;
	if (message->size > 0)
		submit(stream, query ? reported_and_queried : reported, NULL);
}

void nd_relayd_stream_submit_next(struct nd_relayd_stream *stream)
{
	struct nd_relayd_sink *sink = nd_relayd_stream_sink(stream);

	if (sink && !sink->entered)
		enter(stream, sink->chunk);
	else if (!sink && (stream->chunk || (stream->ending && stream->has_handle)))
		leave(stream);
	else if (stream->content != ND_CONTENT_METADATA)
		report(stream);
	else if (sink && nd_relayd_next_packet(sink))
		send_metadata(stream, nd_relayd_next_packet(sink));
}
