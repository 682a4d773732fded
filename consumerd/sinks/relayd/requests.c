/* SPDX-License-Identifier: GPL-2.0-only */
/* What a track says on the control connection, and what it makes of the answers. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/sinks/relayd/stream.h"

#define MAX_QUERY_PAUSE ND_SECOND

static void request_done(struct nd_task *task)
{
	struct nd_relayd_track *track =
		ND_CONTAINER_OF(task, struct nd_relayd_track, item.request.done);
	void (*answered)(struct nd_relayd_track *) = ND_TAKE(track->answered);

	if (track->item.request.succeeded)
		answered(track);
	nd_relayd_track_wake(track);
}

static struct nd_relayd_message *new_message(struct nd_relayd_track *track)
{
	nd_relayd_message_clear(&track->item.request.message);
	return &track->item.request.message;
}

/* `entering` may be NULL. */
static void submit(struct nd_relayd_track *track, void (*answered)(struct nd_relayd_track *),
		   struct nd_relayd_chunk *entering)
{
	track->answered = answered;
	track->item.request.home = track->data->loop;
	track->item.request.done.run = request_done;
	nd_relayd_agenda_submit(&track->session->agenda, &track->item,
				entering ? ND_RELAYD_ENTERS : ND_RELAYD_ANY_TIME,
				entering ? &entering->stage : NULL);
}

/* Moving between chunks */

/* lttng-relayd never completes the rotation of a stream that has had no packet. */
static bool can_rotate(struct nd_relayd_track *track)
{
	return track->has_handle && (track->content == ND_CONTENT_METADATA || track->sent > 0);
}

static void left(struct nd_relayd_track *track)
{
	nd_relayd_chunk_unref(ND_TAKE(track->chunk));
	track->file_size = track->file_count = 0;
}

static void closed(struct nd_relayd_track *track)
{
	left(track);
	track->has_handle = false;
}

static void entered(struct nd_relayd_track *track)
{
	struct nd_relayd_sink *sink = nd_relayd_track_sink(track);

	left(track);
	track->chunk = nd_relayd_chunk_ref(sink->chunk);
	sink->entered = true;
	nd_stream_wake(sink->sink.stream);
}

static void added(struct nd_relayd_track *track)
{
	track->handle = track->item.request.answer.handle;
	track->has_handle = true;
	entered(track);
}

static void enter(struct nd_relayd_track *track, struct nd_relayd_chunk *chunk)
{
	struct nd_relayd_message *message = new_message(track);

	if (can_rotate(track)) {
		nd_relayd_put_rotate(message, track->handle, &chunk->id, track->pivot);
		submit(track, entered, chunk);
		return;
	}
	if (track->has_handle)
		nd_relayd_put_close_stream(message, track->handle, 0);
	nd_relayd_put_add_stream(message, &track->facts, chunk->id);
	if (track->live && track->has_been_added)
		nd_relayd_put_streams_sent(message);
	track->has_been_added = true;
	submit(track, added, chunk);
}

static void leave(struct nd_relayd_track *track)
{
	if (track->ending || !can_rotate(track)) {
		nd_relayd_put_close_stream(new_message(track), track->handle, track->sent);
		submit(track, closed, NULL);
	} else {
		nd_relayd_put_rotate(new_message(track), track->handle, NULL, track->pivot);
		submit(track, left, NULL);
	}
}

/* Metadata */

static void metadata_written(struct nd_relayd_track *track)
{
	nd_relayd_track_packet_sent(track, nd_relayd_next_packet(nd_relayd_track_sink(track)));
}

/* Metadata is never parked, so the control connection's thread can read it where it is. */
static void send_metadata(struct nd_relayd_track *track, const struct nd_packet *packet)
{
	struct nd_relayd_message *message = new_message(track);

	if (packet->restarts)
		nd_relayd_put_reset_metadata(message, track->handle, ++track->metadata_version);
	nd_relayd_put_metadata(message, track->handle, packet->data, packet->size);
	submit(track, metadata_written, NULL);
}

/* Indexes, beacons and confirmation */

static void reported(struct nd_relayd_track *track)
{
	/* The replies say no more than that it worked. */
}

/* lttng-relayd reads no packets while it has commands, so thousands of streams that kept asking
 * would starve what they ask about. Each pauses for twice as long as its answer took. */
static void reported_and_queried(struct nd_relayd_track *track)
{
	uint64_t now = nd_loop_now(track->data->loop);

	if (track->item.request.answer.pending) {
		track->next_query_at = now + MIN(2 * (now - track->queried_at), MAX_QUERY_PAUSE);
		return;
	}
	track->confirmed = track->queried;
	track->waiting_since = ND_NEVER;
	track->hurried_delay = 0;
	nd_stream_wake(nd_relayd_track_sink(track)->sink.stream);
}

/* An index shows its packet to viewers, who need the metadata first. */
static uint64_t ready_indexes(struct nd_relayd_track *track)
{
	return (track->live ? MIN(track->sent, track->described) : track->sent) - track->indexed;
}

static bool beacon_may_go(struct nd_relayd_track *track)
{
	struct nd_relayd_sink *sink = nd_relayd_track_sink(track);

	return track->has_beacon && track->has_handle && track->indexed == track->sent &&
	       (!sink || (!nd_relayd_next_packet(sink) && !sink->closing));
}

/* A busy stream's newest packet is always still on its way, so a query is repeated as it was. */
static bool put_query(struct nd_relayd_track *track, struct nd_relayd_message *message)
{
	uint64_t now = nd_loop_now(track->data->loop);

	if (track->confirmed == track->indexed || now < track->next_query_at)
		return false;
	if (track->queried == track->confirmed)
		track->queried = track->indexed;
	track->queried_at = now;
	nd_relayd_put_data_pending(message, track->handle, track->queried);
	return true;
}

static void report(struct nd_relayd_track *track)
{
	uint64_t ready = ready_indexes(track);

	if (!track->report_due && ready < (track->live ? 1 : ND_RELAYD_INDEXES_PER_MESSAGE) &&
	    !beacon_may_go(track))
		return;

	struct nd_relayd_message *message = new_message(track);
	for (ready = MIN(ready, ND_RELAYD_INDEXES_PER_MESSAGE); ready > 0;
	     ready--, track->indexed++)
		nd_relayd_put_index(message, track->handle, track->indexed,
				    &track->indexes[track->indexed % ND_RELAYD_WAITING_INDEXES]);
	if (beacon_may_go(track)) {
		nd_relayd_put_index(message, track->handle, track->sent - 1, &track->beacon);
		track->has_beacon = false;
	}

	bool query = track->report_due && put_query(track, message);
	track->report_due = false;
	if (message->size > 0)
		submit(track, query ? reported_and_queried : reported, NULL);
}

void nd_relayd_track_ask(struct nd_relayd_track *track)
{
	struct nd_relayd_sink *sink = nd_relayd_track_sink(track);

	if (sink && !sink->entered)
		enter(track, sink->chunk);
	else if (!sink && (track->chunk || (track->ending && track->has_handle)))
		leave(track);
	else if (track->content != ND_CONTENT_METADATA)
		report(track);
	else if (sink && nd_relayd_next_packet(sink))
		send_metadata(track, nd_relayd_next_packet(sink));
}
