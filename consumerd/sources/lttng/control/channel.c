/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/channel.h"

#include "common/cleanup.h"
#include "consumerd/sources/lttng/stream/data_stream.h"
#include "consumerd/sources/lttng/stream/metadata_stream.h"
#include "consumerd/sources/lttng/stream/ring.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

static void flowed(struct nd_flow *flow)
{
	struct nd_channel *channel = ND_CONTAINER_OF(flow, struct nd_channel, flow);

	if (channel->kind && channel->kind->flowed)
		channel->kind->flowed(channel);
}

static struct cds_hlist_head *bucket_of_key(struct nd_channels *channels, uint64_t key)
{
	return &channels->by_key[key % ND_CHANNEL_BUCKETS];
}

/* A kernel trace has no UUID here, and one session can have a trace for each program. */
static struct cds_hlist_head *bucket_of_trace(const struct nd_channel *channel)
{
	uint32_t random;

	memcpy(&random, channel->settings.trace_uuid, sizeof(random));
	return &channel->channels
			->metadata_by_trace[(channel->session ^ random) % ND_CHANNEL_BUCKETS];
}

struct nd_channel_slot *nd_channel_slot_new(struct nd_channels *channels,
					    const struct nd_command *command)
{
	const struct nd_channel_settings *settings = &command->channel;
	const char *const strings[] = {settings->name, settings->directory,
				       settings->has_shm_path ? settings->shm_root : "",
				       settings->has_shm_path ? settings->shm_prefix : ""};
	size_t size = sizeof(struct nd_channel_slot);

	for (size_t i = 0; i < ND_ARRAY_SIZE(strings); i++)
		size += strlen(strings[i]) + 1;

	struct nd_channel_slot *slot = nd_slot_new(nd_state_top(channels->state), size);
	if (!slot)
		return NULL;
	*slot = (struct nd_channel_slot){
		.key = command->key, .session = command->session, .settings = *settings};

	char *next = slot->strings;
	for (size_t i = 0; i < ND_ARRAY_SIZE(strings); i++)
		next = stpcpy(next, strings[i]) + 1;
	nd_slot_publish(slot, ND_SLOT_CHANNEL);
	return slot;
}

bool nd_channel_is_adopted(const struct nd_channel *channel)
{
	return nd_slot_command(channel->slot) < nd_state_command(channel->channels->state);
}

int nd_channel_new(struct nd_channel **result, size_t size, const struct nd_channel_kind *kind,
		   struct nd_channels *channels, struct nd_channel_slot *slot,
		   struct nd_chunk *chunk, struct nd_error *err)
{
	struct nd_channel *channel = slot ? calloc(1, size) : NULL;

	if (!channel) {
		nd_slot_free(slot);
		return nd_fail(err, -ENOMEM, "making a channel");
	}
	*channel = (struct nd_channel){
		.slot = slot,
		.channels = channels,
		.key = slot->key,
		.session = slot->session,
		.settings = slot->settings,
		.chunk = chunk,
		.streams = CDS_LIST_HEAD_INIT(channel->streams),
		.has_deadline = slot->has_deadline,
		.kind = kind,
	};

	struct nd_channel_settings *settings = &channel->settings;
	settings->name = slot->strings;
	settings->directory = strchr(settings->name, '\0') + 1;
	settings->shm_root = strchr(settings->directory, '\0') + 1;
	settings->shm_prefix = strchr(settings->shm_root, '\0') + 1;
	nd_flow_init(&channel->flow, channels->loop, flowed);
	nd_monitor_start(channel);
	cds_list_add(&channel->link, &channels->all);
	cds_hlist_add_head(&channel->key_link, bucket_of_key(channels, channel->key));
	if (settings->is_metadata)
		cds_hlist_add_head(&channel->trace_link, bucket_of_trace(channel));
	*result = channel;
	return 0;
}

static void free_if_done(struct nd_channel *channel)
{
	struct nd_lttng_stream *stream, *next;

	if (!channel->closed || channel->running_count > 0)
		return;
	nd_monitor_send_extra_sample(channel);
	nd_loop_cancel_timer(channel->channels->loop, &channel->monitor);
	nd_flow_deinit(&channel->flow);
	nd_slot_free(channel->slot); /* first, so that no engine finds half a channel */
	cds_list_for_each_entry_safe(stream, next, &channel->streams, link)
		stream->ops->free(stream);
	if (channel->kind && channel->kind->deinit)
		channel->kind->deinit(channel);
	cds_list_del(&channel->link);
	cds_hlist_del(&channel->key_link);
	if (channel->settings.is_metadata)
		cds_hlist_del(&channel->trace_link);
	if (cds_list_empty(
		    &channel->channels->all)) { /* after many short-lived programs, perhaps */
		malloc_trim(0);
		nd_state_trim(channel->channels->state);
	}
	free(channel);
}

struct nd_channel *nd_channels_find(struct nd_channels *channels, uint64_t key)
{
	struct nd_channel *channel;

	cds_hlist_for_each_entry_2(channel, bucket_of_key(channels, key), key_link)
		if (channel->key == key)
			return channel;
	return NULL;
}

bool nd_channel_describes(const struct nd_channel *channel, const struct nd_channel *data)
{
	return channel->settings.is_metadata && channel->session == data->session &&
	       memcmp(channel->settings.trace_uuid, data->settings.trace_uuid, ND_UUID_SIZE) == 0;
}

struct nd_channel *nd_channel_next_metadata(const struct nd_channel *data,
					    const struct nd_channel *previous)
{
	struct cds_hlist_node *link =
		previous ? previous->trace_link.next : bucket_of_trace(data)->next;

	for (; link; link = link->next) {
		struct nd_channel *channel = ND_CONTAINER_OF(link, struct nd_channel, trace_link);

		if (nd_channel_describes(channel, data))
			return channel;
	}
	return NULL;
}

/* A monitored channel needs no command to close: it closes with the last of its announced
 * streams. */
static void stream_ended(struct nd_task *task)
{
	struct nd_channel *channel = ND_CONTAINER_OF(task, struct nd_lttng_stream, ended)->channel;

	channel->running_count--;
	if (channel->running_count == 0 && channel->stream_count >= channel->settings.stream_count)
		channel->closed = true;
	free_if_done(channel);
}

static struct nd_lttng_stream_place place_of(const struct nd_channel *channel, const void *parent,
					     unsigned cpu, const char *name)
{
	return (struct nd_lttng_stream_place){
		.drain = nd_engine_drain_of(channel->channels->engine, cpu),
		.cpu = cpu,
		.monitored = channel->settings.monitored,
		.live = channel->settings.live,
		.session = channel->session,
		.directory = channel->settings.directory,
		.name = name,
		.kept = nd_slot_as_parent(parent),
	};
}

static void adopt(struct nd_channel *channel, struct nd_lttng_stream *stream)
{
	stream->control = channel->channels->loop;
	stream->channel = channel;
	stream->ended.run = stream_ended;
	cds_list_add_tail(&stream->link, &channel->streams);
	channel->stream_count++;
}

int nd_channel_add_ring(struct nd_channel *channel, struct nd_ring *ring, unsigned cpu,
			struct nd_error *err)
{
	char name[NAME_MAX + 16];
	struct nd_lttng_stream_place place = place_of(channel, ring->slot, cpu, name);
	struct nd_lttng_stream *stream;

	snprintf(name, sizeof(name), "%s_%u", channel->settings.name, cpu);
	if (nd_data_stream_new(&stream, &place, ring, &channel->settings, &channel->flow, err) < 0)
		return err->code;
	adopt(channel, stream);
	return 0;
}

int nd_channel_add_metadata(struct nd_channel *channel, struct nd_metadata_feed *feed,
			    struct nd_error *err)
{
	struct nd_lttng_stream_place place = place_of(channel, channel->slot, 0, "metadata");
	struct nd_lttng_stream *stream;

	if (nd_metadata_stream_new(&stream, &place, feed, err) < 0)
		return err->code;
	adopt(channel, stream);
	return 0;
}

struct start {
	struct nd_error *err;
	int result;
};

static void start_stream(struct nd_lttng_stream *stream, void *argument)
{
	struct start *start = argument;
	ND_CLEANUP(nd_freep) struct nd_rotation *first = ND_TAKE(stream->prepared);

	if (first)
		nd_lttng_stream_note_rotation(stream, first);
	if (first && stream->ops->start(stream, first->sink, start->err) < 0) {
		start->result = start->err->code;
		stream->ops->finish(stream);
	}
}

int nd_channel_start(struct nd_channel *channel, struct nd_error *err)
{
	struct start start = {.err = err};
	struct nd_lttng_stream *stream;

	if (nd_channel_prepare_start(channel, err) < 0)
		return err->code;
	cds_list_for_each_entry(stream, &channel->streams, link) {
		channel->running_count += !stream->started;
		stream->started = true;
	}
	nd_channel_for_each_stream(channel, start_stream, &start);
	return start.result;
}

static void resume_stream(struct nd_lttng_stream *stream, void *argument)
{
	struct start *start = argument;

	if (stream->ops->start(stream, NULL, start->err) < 0)
		start->result = start->err->code;
	stream->ops->resume(stream);
	if (stream->channel->has_deadline)
		nd_stream_set_deadline(&stream->base);
}

int nd_channel_resume(struct nd_channel *channel, struct nd_chunks *chunks,
		      struct nd_inheritance *inheritance, struct nd_error *err)
{
	struct start start = {.err = err};
	struct nd_lttng_stream *stream;

	cds_list_for_each_entry(stream, &channel->streams, link) {
		if (nd_channel_prepare_resumption(stream, chunks, err) < 0)
			return err->code;
		stream->started = stream->slot->moved_by > 0;
		channel->running_count += stream->started;
		nd_inheritance_take(inheritance, stream->base.owner, &stream->inherited);
	}
	nd_channel_for_each_stream(channel, resume_stream, &start);
	return start.result;
}

struct visit {
	struct nd_channel *channel;
	struct nd_drain *drain;
	void (*visit)(struct nd_lttng_stream *stream, void *argument);
	void *argument;
};

static bool is_visited(const struct nd_lttng_stream *stream, const struct visit *visit)
{
	return stream->started && stream->drain == visit->drain;
}

static void visit_streams(void *argument)
{
	const struct visit *visit = argument;
	struct nd_lttng_stream *stream;

	cds_list_for_each_entry(stream, &visit->channel->streams, link)
		if (is_visited(stream, visit))
			visit->visit(stream, visit->argument);
}

static bool has_stream_to_visit(const struct visit *visit)
{
	struct nd_lttng_stream *stream;

	cds_list_for_each_entry(stream, &visit->channel->streams, link)
		if (is_visited(stream, visit))
			return true;
	return false;
}

void nd_channel_for_each_stream(struct nd_channel *channel,
				void (*function)(struct nd_lttng_stream *stream, void *argument),
				void *argument)
{
	const struct nd_engine *engine = channel->channels->engine;

	for (size_t i = 0; i < engine->drain_count; i++) {
		struct visit visit = {channel, engine->drains[i], function, argument};

		if (has_stream_to_visit(&visit))
			nd_loop_call(nd_drain_loop(visit.drain), visit_streams, &visit);
	}
}

static void tell_stream(struct nd_lttng_stream *stream, void *argument)
{
	void (**action)(struct nd_lttng_stream * stream) = argument;

	(*action)(stream);
}

void nd_channel_tell_streams(struct nd_channel *channel,
			     void (*action)(struct nd_lttng_stream *stream))
{
	nd_channel_for_each_stream(channel, tell_stream, (void *)&action);
}

static void update_deadline(struct nd_lttng_stream *stream)
{
	if (stream->channel->has_deadline)
		nd_stream_set_deadline(&stream->base);
	else
		nd_stream_lift_deadline(&stream->base);
}

void nd_channels_set_deadline(struct nd_channels *channels, uint64_t session, bool set)
{
	struct nd_channel *channel;

	cds_list_for_each_entry(channel, &channels->all, link) {
		if (channel->session != session || !channel->settings.monitored ||
		    (!set && !channel->has_deadline))
			continue;
		channel->has_deadline = channel->slot->has_deadline = set;
		nd_channel_tell_streams(channel, update_deadline);
	}
}

static void erase_chunk(struct nd_lttng_stream *stream, void *chunk)
{
	nd_lttng_stream_erase_chunk(stream, ((const struct nd_chunk *)chunk)->id);
}

void nd_channels_erase_chunk(struct nd_channels *channels, const struct nd_chunk *chunk)
{
	struct nd_channel *channel;

	cds_list_for_each_entry(channel, &channels->all, link)
		if (channel->session == chunk->session)
			nd_channel_for_each_stream(channel, erase_chunk, (void *)chunk);
}

bool nd_channels_lost_daemon(const struct nd_channels *channels)
{
	return poll(&(struct pollfd){.fd = channels->daemon_socket, .events = POLLRDHUP}, 1, 0) > 0;
}

static void orphan_stream(struct nd_lttng_stream *stream)
{
	stream->orphaned = true;
	stream->base.outlives_engine = false;
	nd_stream_set_deadline(&stream->base);
}

void nd_channel_orphan(struct nd_channel *channel)
{
	nd_channel_tell_streams(channel, orphan_stream);
}

void nd_channel_close(struct nd_channel *channel)
{
	channel->closed = true;
	free_if_done(channel);
}

void nd_channel_name_session(const struct nd_channel *metadata, const char *name)
{
	struct nd_channel *data;

	cds_list_for_each_entry(data, &metadata->channels->all, link) {
		if (data->session != metadata->session || data->slot->is_named)
			continue;
		snprintf(data->slot->session_name, sizeof(data->slot->session_name), "%s", name);
		data->slot->is_named = true;
	}
}

static void finish_stream(struct nd_lttng_stream *stream)
{
	stream->ops->finish(stream);
}

void nd_channel_finish(struct nd_channel *channel)
{
	channel->slot->is_finishing = true;
	nd_channel_tell_streams(channel, finish_stream);
	nd_channel_close(channel);
}
