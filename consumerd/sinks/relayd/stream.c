/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/stream.h"

#include "common/cleanup.h"
#include "common/clock.h"

#include <errno.h>
#include <stdio.h>

/* Indexes that no viewer waits for travel together, with a query of what has been written. */
#define REPORT_PERIOD (50 * ND_MILLISECOND)
#define FIRST_RETRY (250 * ND_MICROSECOND)

static struct nd_relayd_track *track_of(struct nd_lineage *lineage)
{
	return ND_CONTAINER_OF(lineage, struct nd_relayd_track, lineage);
}

void nd_relayd_track_wake(struct nd_relayd_track *track)
{
	nd_loop_ask_turn(track->data->loop, &track->sender.turn);
}

static bool is_drained(struct nd_relayd_track *track, struct nd_relayd_sink *sink)
{
	return sink->entered && !nd_relayd_next_packet(sink) && track->confirmed == track->sent;
}

bool nd_relayd_track_has_stored(struct nd_relayd_track *track, struct nd_relayd_sink *sink)
{
	return is_drained(track, sink) && track->unlogged_packets == 0;
}

static void finish_sinks(struct nd_relayd_track *track)
{
	struct nd_relayd_sink *sink;

	while ((sink = nd_relayd_track_sink(track)) && sink->closing && is_drained(track, sink)) {
		nd_relayd_track_log_losses(track);
		nd_relayd_sink_finish(sink, !track->session->failure);
	}
}

/* A dead data connection leaves the control connection answering, so it has a watch of its own. */
static void check_progress(struct nd_relayd_track *track)
{
	if (track->session->failure ||
	    (!track->sender.queued && track->queried == track->confirmed)) {
		track->waiting_since = ND_NEVER;
		return;
	}

	uint64_t now = nd_loop_now(track->data->loop);
	uint64_t last_delivery = nd_relayd_data_last_delivery(track->data);
	track->waiting_since = MIN(track->waiting_since, now);
	nd_relayd_session_note_silence(track->session, MAX(track->waiting_since, last_delivery));
}

/* Somebody waits, and all has been sent. */
static bool is_awaited(struct nd_relayd_track *track)
{
	struct nd_relayd_sink *sink = nd_relayd_track_sink(track);

	return sink && sink->sink.hurried && !nd_relayd_next_packet(sink) &&
	       !track->session->failure;
}

static void timer_expired(struct nd_timer *timer)
{
	struct nd_relayd_track *track = ND_CONTAINER_OF(timer, struct nd_relayd_track, timer);

	check_progress(track);
	nd_relayd_track_log_losses(track);
	track->report_due = true;
	if (is_awaited(track))
		track->hurried_delay =
			MIN(MAX(2 * track->hurried_delay, FIRST_RETRY), REPORT_PERIOD);
	nd_relayd_track_wake(track);
}

static void set_timer(struct nd_relayd_track *track)
{
	struct nd_loop *loop = track->data->loop;
	struct nd_timer *timer = &track->timer;
	bool waits_to_send = track->sender.queued && !track->session->failure;

	if (track->confirmed == track->sent && !waits_to_send && track->unlogged_packets == 0)
		return;
	if (!timer->set)
		nd_loop_set_tick(loop, timer, REPORT_PERIOD);
	if (is_awaited(track) && !track->answered &&
	    timer->due > nd_loop_now(loop) + track->hurried_delay)
		nd_loop_set_timer(loop, timer, track->hurried_delay);
}

static void free_track(struct nd_relayd_track *track)
{
	if (track->joined)
		nd_relayd_data_leave(&track->sender);
	nd_loop_cancel_timer(track->data->loop, &track->timer);
	nd_relayd_session_unref(track->session);
	free(track);
}

static void send_packets(struct nd_relayd_track *track)
{
	if (!track->session->failure && nd_relayd_track_can_send(track))
		nd_relayd_data_offer(track->data, &track->sender);
}

static void take_turn(struct nd_turn *turn)
{
	struct nd_relayd_track *track = ND_CONTAINER_OF(turn, struct nd_relayd_track, sender.turn);
	bool failed = track->session->failure;

	if (!track->answered) {
		if (failed)
			nd_relayd_track_give_up(track);
		finish_sinks(track);
		if (!failed)
			nd_relayd_track_ask(track);
	}
	if (track->released && !track->answered && !track->has_handle) {
		free_track(track);
		return;
	}
	send_packets(track);
	set_timer(track);
}

void nd_relayd_track_commit(struct nd_relayd_track *track)
{
	send_packets(track);
	nd_relayd_track_wake(track);
}

/* The first request is made at once, so that it is ahead of the folder's `publish`. */
void nd_relayd_track_add_sink(struct nd_relayd_track *track, struct nd_relayd_sink *sink)
{
	cds_list_add_tail(&sink->link, &track->sinks);
	nd_relayd_track_wake(track);
	if (track->joined)
		return;
	track->joined = true;
	nd_relayd_data_join(track->data, &track->sender);
	if (track->content != ND_CONTENT_METADATA)
		nd_relayd_data_connect(track->data);
	nd_relayd_track_ask(track);
}

static void describe(struct nd_lineage *lineage, uint64_t count)
{
	track_of(lineage)->described = count;
	nd_relayd_track_wake(track_of(lineage));
}

static void promise_quiet(struct nd_lineage *lineage, uint64_t time, uint64_t stream_class)
{
	struct nd_relayd_track *track = track_of(lineage);

	track->beacon =
		(struct nd_relayd_index){.facts = {.end = time, .stream_class = stream_class}};
	track->has_beacon = true;
	nd_relayd_track_wake(track);
}

static void released(struct nd_task *task)
{
	struct nd_relayd_track *track = ND_CONTAINER_OF(task, struct nd_relayd_track, release);

	track->released = track->ending = true;
	nd_relayd_track_wake(track);
}

static void release(struct nd_lineage *lineage)
{
	nd_loop_post(track_of(lineage)->data->loop, &track_of(lineage)->release);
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

int nd_relayd_track_new(struct nd_relayd_track **result, struct nd_relayd_chunk *chunk,
			const struct nd_sink_request *request, struct nd_error *err)
{
	static const struct nd_lineage_ops ops = {
		.describe = describe,
		.promise_quiet = promise_quiet,
		.release = release,
	};
	ND_CLEANUP(nd_freep) struct nd_relayd_track *track = malloc(sizeof(*track));

	if (!track)
		return nd_fail(err, -ENOMEM, "preparing %s", request->name);
	*track = (struct nd_relayd_track){
		.lineage.ops = &ops,
		.content = request->content,
		.live = request->live,
		.sender = {.send = nd_relayd_track_send, .turn.run = take_turn},
		.sinks = CDS_LIST_HEAD_INIT(track->sinks),
		.release.run = released,
		.timer.expire = timer_expired,
		.waiting_since = ND_NEVER,
	};
	if (describe_stream(&track->facts, chunk->domain, request, err) < 0 ||
	    nd_relayd_session_route(chunk->session, request, &track->data, &track->lane, err) < 0)
		return err->code;
	track->session = nd_relayd_session_ref(chunk->session);
	*result = ND_TAKE(track);
	return 0;
}
