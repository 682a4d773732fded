/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/status.h"

#include "common/clock.h"
#include "consumerd/engine/engine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct survey {
	struct nd_status *status;
	struct nd_drain *drain;
	bool complete;
};

void nd_tally_add(struct nd_tally *total, const struct nd_tally *more)
{
	total->stored_bytes += more->stored_bytes;
	total->stored_packets += more->stored_packets;
	total->parked_bytes += more->parked_bytes;
	total->kept_bytes += more->kept_bytes;
	total->cuts += more->cuts;
	total->uncounted_gaps += more->uncounted_gaps;
	for (size_t cause = 0; cause < ND_CAUSE_COUNT; cause++) {
		total->lost[cause].events += more->lost[cause].events;
		total->lost[cause].packets += more->lost[cause].packets;
		total->decoded[cause].events += more->decoded[cause].events;
		total->decoded[cause].packets += more->decoded[cause].packets;
	}
	for (size_t kind = 0; kind < ND_INCIDENT_COUNT; kind++)
		total->incidents[kind] += more->incidents[kind];
}

struct nd_loss_count nd_tally_lost(const struct nd_tally *tally, enum nd_cause cause)
{
	struct nd_loss_count lost = tally->lost[cause];

	if (cause == ND_CAUSE_SWITCHED_OFF)
		lost.packets += tally->uncounted_gaps;
	return lost;
}

struct nd_decoded_count nd_tally_decoded(const struct nd_tally *tally)
{
	struct nd_decoded_count total = {0};

	for (size_t cause = 0; cause < ND_CAUSE_COUNT; cause++) {
		total.packets += tally->decoded[cause].packets;
		total.events += tally->decoded[cause].events;
	}
	return total;
}

static char *copy_text(struct survey *survey, const char *text)
{
	char *copy = text ? strdup(text) : NULL;

	survey->complete &= copy || !text;
	return copy;
}

/* Several disk queues can lead to one disk. */
static struct nd_sink_status *row_for(struct survey *survey, const char *path)
{
	struct nd_status *status = survey->status;
	int node = nd_drain_node(survey->drain);

	for (size_t i = 0; i < status->sink_count; i++)
		if (status->sinks[i].node == node && strcmp(status->sinks[i].path, path) == 0)
			return &status->sinks[i];

	struct nd_sink_status *sinks =
		reallocarray(status->sinks, status->sink_count + 1, sizeof(*sinks));
	if (!sinks)
		return NULL;
	status->sinks = sinks;
	sinks[status->sink_count] = (struct nd_sink_status){.node = node, .path = strdup(path)};
	return sinks[status->sink_count].path ? &sinks[status->sink_count++] : NULL;
}

static void survey_disk_queue(struct nd_disk_queue *disk_queue, void *argument)
{
	struct survey *survey = argument;
	struct nd_sink_status *row = row_for(survey, nd_disk_queue_path(disk_queue));
	const struct nd_disk_queue_counters *counters = nd_disk_queue_counters(disk_queue);
	uint64_t busy_since = nd_disk_queue_busy_since(disk_queue), now = nd_now();

	if (!row) {
		survey->complete = false;
		return;
	}
	row->stored_bytes += counters->stored_bytes;
	row->failed_writes += counters->failed_writes;
	row->writes_in_flight += counters->writes_in_flight;
	row->busy_for = MAX(row->busy_for, now - MIN(now, busy_since));
	row->error = row->error ?: counters->error;
}

static void survey_stream(struct survey *survey, struct nd_stream *stream,
			  struct nd_node_status *node)
{
	struct nd_stream_status *row = &survey->status->streams[survey->status->stream_count++];

	*row = (struct nd_stream_status){
		.id = stream->id,
		.node = node->node,
		.reserve_used = stream->reserve_used,
		.history_bytes = stream->history.bytes,
		.outlives_engine = stream->outlives_engine,
	};
	row->name = copy_text(survey, stream->source->describe(stream, row));
	row->sink_path = copy_text(survey, stream->sink ? stream->sink->path : NULL);
	row->tally = stream->tally;
	nd_tally_add(&node->tally, &stream->tally);
	node->stream_count++;
	node->stalled_count += row->stall.state != ND_NOT_STALLED;
}

static bool make_room_for_streams(struct nd_status *status, struct nd_stream_home *home)
{
	size_t count = status->stream_count + 1;
	struct nd_stream *stream;

	cds_list_for_each_entry(stream, &home->streams, link)
		count++;

	struct nd_stream_status *streams = reallocarray(status->streams, count, sizeof(*streams));
	if (streams)
		status->streams = streams;
	return streams;
}

static void survey_link(struct survey *survey, struct nd_link_entry *entry)
{
	struct nd_status *status = survey->status;
	struct nd_link_status *links =
		reallocarray(status->links, status->link_count + 1, sizeof(*links));

	if (!links) {
		survey->complete = false;
		return;
	}
	status->links = links;
	entry->describe(entry, &links[status->link_count]);
	links[status->link_count].node = nd_drain_node(survey->drain);
	status->link_count += !links[status->link_count].stands_by;
}

/* On the drain's own thread, which owns all that this reads. */
static void survey_drain(void *argument)
{
	struct survey *survey = argument;
	struct nd_stream_home *home = nd_drain_home(survey->drain);
	struct nd_node_status *node = &survey->status->nodes[survey->status->node_count++];
	struct nd_link_entry *link;
	struct nd_stream *stream;

	*node = (struct nd_node_status){
		.node = nd_drain_node(survey->drain),
		.tally = home->tally,
		.reserve_size = home->reserve.size,
		.reserve_used = home->reserve.used,
		.reserve_peak = home->reserve.peak,
		.history_bytes = home->histories.used,
		.history_budget = home->histories.budget,
		.reserve_claimed = home->reserve.file.claimed,
		.reserve_locked = home->reserve.file.locked,
	};
	nd_drain_for_each_disk_queue(survey->drain, survey_disk_queue, survey);
	cds_list_for_each_entry(link, &home->links, link)
		survey_link(survey, link);
	survey->complete &= make_room_for_streams(survey->status, home);
	cds_list_for_each_entry(stream, &home->streams, link)
		if (survey->complete && stream->source->describe)
			survey_stream(survey, stream, node);
}

static void copy_refusals(struct nd_status *status, struct nd_engine *engine)
{
	pthread_mutex_lock(&engine->refusals_lock);
	status->refused = engine->refused;
	status->refusal_count = MIN(engine->refused, ND_KEPT_REFUSALS);
	for (size_t i = 0; i < status->refusal_count; i++)
		status->refusals[i] =
			engine->refusals[(engine->refused - status->refusal_count + i) %
					 ND_KEPT_REFUSALS];
	pthread_mutex_unlock(&engine->refusals_lock);
}

int nd_status_take(struct nd_status *status, struct nd_engine *engine, struct nd_error *err)
{
	*status = (struct nd_status){
		.taken_at = nd_now(),
		.nodes = calloc(engine->drain_count, sizeof(*status->nodes)),
		.ring_claims = engine->plan->service.rings.count,
		.ring_claims_ready = nd_ring_pool_count_ready(engine->rings),
	};
	struct survey survey = {.status = status, .complete = status->nodes};

	for (size_t i = 0; survey.complete && i < engine->drain_count; i++) {
		survey.drain = engine->drains[i];
		nd_loop_call(nd_drain_loop(survey.drain), survey_drain, &survey);
	}
	copy_refusals(status, engine);
	return survey.complete ? 0 : nd_fail(err, -ENOMEM, "taking the status");
}

void nd_status_deinit(struct nd_status *status)
{
	for (size_t i = 0; i < status->sink_count; i++)
		free(status->sinks[i].path);
	for (size_t i = 0; i < status->stream_count; i++) {
		free(status->streams[i].name);
		free(status->streams[i].sink_path);
	}
	free(status->nodes);
	free(status->sinks);
	free(status->links);
	free(status->hosts);
	free(status->disks);
	free(status->streams);
	*status = (struct nd_status){0};
}
