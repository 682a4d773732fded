/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/channel.h"

#include "common/cleanup.h"

#include <errno.h>

static enum nd_content content_of(const struct nd_channel_settings *settings)
{
	if (settings->is_metadata)
		return ND_CONTENT_METADATA;
	return settings->monitored ? ND_CONTENT_INDEXED_PACKETS : ND_CONTENT_PACKETS;
}

/* Without a part, the sink is a snapshot's. */
static int make_sink(struct nd_lttng_stream *stream, const char *directory,
		     const struct nd_chunk *chunk, struct nd_stream_part *part,
		     struct nd_sink **sink, struct nd_error *err)
{
	const struct nd_channel *channel = stream->channel;
	const struct nd_channel_settings *settings = &channel->settings;
	const struct nd_sink_request request = {
		.directory = directory,
		.name = stream->name,
		.drain = stream->drain,
		.content = content_of(settings),
		.cpu = stream->cpu,
		.packet_size = stream->packet_size,
		.packet_count = stream->packet_count,
		.disk_shift = (unsigned)channel->key,
		.file_size_limit = settings->is_metadata ? 0 : settings->file_size_limit,
		.file_count_limit = settings->file_count_limit,
		.live = settings->live,
		.shm_root = content_of(settings) == ND_CONTENT_INDEXED_PACKETS ? settings->shm_root
									       : NULL,
		.kept = nd_slot_as_parent(part),
		.kept_stream = nd_slot_as_parent(part ? stream->slot : NULL),
		.id = part ? nd_slot_as_parent(part).id : nd_state_new_id(channel->channels->state),
		.remote = settings->monitored ? &stream->remote : NULL,
	};

	if (chunk->trace_chunk->ops->make_sink(chunk->trace_chunk, &request, sink, err) < 0)
		return err->code;
	(*sink)->chunk = chunk->id;
	(*sink)->part = part;
	return 0;
}

static int prepare_rotation_in(struct nd_lttng_stream *stream, const char *directory, bool to_chunk,
			       struct nd_error *err)
{
	const struct nd_channel *channel = stream->channel;
	struct nd_stream_part *part = NULL;

	stream->prepared = calloc(1, sizeof(*stream->prepared));
	if (!stream->prepared)
		return nd_fail(err, -ENOMEM, "preparing %s", stream->name);
	stream->prepared->command = nd_state_command(channel->channels->state);
	if (!to_chunk)
		return 0;
	if (channel->settings.monitored) {
		part = nd_slot_new(nd_slot_as_parent(stream->slot), sizeof(*part));
		if (!part)
			return nd_fail(err, -ENOMEM, "preparing %s", stream->name);
		part->chunk = nd_slot_as_parent(channel->chunk->slot).id;
		nd_slot_publish(part, ND_SLOT_STREAM_PART);
	}
	if (make_sink(stream, directory, channel->chunk, part, &stream->prepared->sink, err) == 0)
		return 0;
	nd_slot_free(part);
	return err->code;
}

static int prepare_rotation(struct nd_lttng_stream *stream, bool to_chunk, struct nd_error *err)
{
	return prepare_rotation_in(stream, stream->channel->settings.directory, to_chunk, err);
}

static struct nd_rotation *add_rotation(struct nd_lttng_stream *stream, uint64_t position)
{
	struct nd_rotation *rotation = calloc(1, sizeof(*rotation));

	if (rotation) {
		rotation->position = position;
		cds_list_add_tail(&rotation->link, &stream->rotations);
	}
	return rotation;
}

/* A rotation counts once the stream's `moved_by` names its command. */
int nd_channel_prepare_resumption(struct nd_lttng_stream *stream, struct nd_chunks *chunks,
				  struct nd_error *err)
{
	const struct nd_slot_parent parent = nd_slot_as_parent(stream->slot);
	struct nd_stream_part *part = NULL, *last = NULL;
	struct nd_rotation *rotation;

	while ((part = nd_slot_next(parent, ND_SLOT_STREAM_PART, part))) {
		const struct nd_chunk *chunk = nd_chunks_find_kept(chunks, part->chunk);

		if (nd_slot_command(part) > stream->slot->moved_by || !chunk) {
			nd_slot_free(part);
			continue;
		}
		if (part->ended_by > stream->slot->moved_by)
			part->ended_by = 0;
		rotation = add_rotation(stream, part->begins_at);
		if (!rotation)
			return nd_fail(err, -ENOMEM, "preparing %s", stream->name);
		if (make_sink(stream, stream->channel->settings.directory, chunk, part,
			      &rotation->sink, err) < 0)
			return err->code;
		stream->has_chunk = !part->ended_by;
		stream->chunk_id = chunk->id;
		last = part;
	}
	if (!last || !last->ended_by) {
		stream->part = last;
		return 0;
	}
	rotation = add_rotation(stream, last->ends_at);
	if (!rotation)
		return nd_fail(err, -ENOMEM, "preparing %s", stream->name);
	rotation->cuts = last->cuts;
	rotation->ended = last;
	return 0;
}

static int abandon_rotations(struct nd_channel *channel, const struct nd_error *err)
{
	struct nd_lttng_stream *stream;

	cds_list_for_each_entry(stream, &channel->streams, link)
		nd_rotation_abandon(ND_TAKE(stream->prepared));
	return err->code;
}

static void note_destinations(struct nd_channel *channel)
{
	struct nd_lttng_stream *stream;

	cds_list_for_each_entry(stream, &channel->streams, link) {
		if (!stream->prepared)
			continue;
		stream->has_chunk = channel->chunk && stream->prepared->sink;
		stream->chunk_id = stream->has_chunk ? channel->chunk->id : 0;
	}
}

int nd_channel_prepare_start(struct nd_channel *channel, struct nd_error *err)
{
	bool to_chunk = channel->chunk && channel->settings.monitored;
	struct nd_lttng_stream *stream;

	cds_list_for_each_entry(stream, &channel->streams, link)
		if (!stream->started && prepare_rotation(stream, to_chunk, err) < 0)
			return abandon_rotations(channel, err);
	note_destinations(channel);
	return 0;
}

static void rotate_stream(struct nd_lttng_stream *stream)
{
	struct nd_rotation *rotation = ND_TAKE(stream->prepared);

	if (!rotation || stream->base.ending)
		nd_rotation_abandon(rotation);
	else
		stream->ops->rotate(stream, rotation);
}

static bool is_assigned_to(const struct nd_lttng_stream *stream, const struct nd_chunk *chunk)
{
	return stream->has_chunk && stream->chunk_id == chunk->id;
}

static bool has_new_chunk(const struct nd_lttng_stream *stream)
{
	return stream->channel->chunk && !is_assigned_to(stream, stream->channel->chunk);
}

/* True if an engine that died during this command had rotated it. */
static bool has_moved(const struct nd_lttng_stream *stream)
{
	const struct nd_channels *channels = stream->channel->channels;

	return channels->command_is_repeat &&
	       stream->slot->moved_by == nd_state_command(channels->state);
}

int nd_channel_rotate(struct nd_channel *channel, struct nd_error *err)
{
	struct nd_lttng_stream *stream;

	if (!channel->settings.monitored)
		return 0;
	cds_list_for_each_entry(stream, &channel->streams, link)
		if (stream->started && !has_moved(stream) &&
		    prepare_rotation(stream, has_new_chunk(stream), err) < 0)
			return abandon_rotations(channel, err);
	note_destinations(channel);
	nd_channel_tell_streams(channel, rotate_stream);
	return 0;
}

int nd_channel_leave(struct nd_channel *channel, const struct nd_chunk *chunk, struct nd_error *err)
{
	struct nd_lttng_stream *stream;

	cds_list_for_each_entry(stream, &channel->streams, link) {
		if (!is_assigned_to(stream, chunk))
			continue;
		if (prepare_rotation(stream, false, err) < 0)
			return abandon_rotations(channel, err);
		stream->prepared->cuts = true;
	}
	note_destinations(channel);
	nd_channel_tell_streams(channel, rotate_stream);
	return 0;
}

int nd_channel_publish(struct nd_channel *channel, struct nd_error *err)
{
	struct nd_trace_chunk *chunk = channel->chunk ? channel->chunk->trace_chunk : NULL;

	channel->slot->is_published = true;
	if (!channel->settings.live || !chunk || !chunk->ops->publish)
		return 0;
	return chunk->ops->publish(chunk, err);
}

static void begin_snapshot(struct nd_lttng_stream *stream, void *argument)
{
	struct nd_rotation *rotation = ND_TAKE(stream->prepared);
	struct nd_snapshot *snapshot = argument;

	if (stream->base.ending) {
		nd_rotation_abandon(rotation);
		nd_snapshot_job_report(&snapshot->job, true, ND_WINDOW_OF_NOTHING);
		return;
	}
	stream->snapshot = snapshot;
	stream->window = ND_WINDOW_OF_NOTHING;
	nd_stream_set_deadline(&stream->base);
	stream->ops->take_snapshot(stream, rotation->sink);
	free(rotation);
}

int nd_channel_snapshot(struct nd_channel *channel, const struct nd_snapshot_request *request,
			struct nd_window *window, struct nd_error *err)
{
	struct nd_snapshot snapshot = {.packet_limit = request->packet_limit};
	const char *directory = request->directory ?: channel->settings.directory;
	unsigned copying = 0;
	struct nd_lttng_stream *stream;

	if (channel->settings.monitored || channel->settings.spliced)
		return nd_reject(err, -EINVAL, "it is not a snapshot session's mmap channel");
	if (!channel->chunk)
		return nd_reject(err, -EINVAL, "its session has no chunk to write to");
	cds_list_for_each_entry(stream, &channel->streams, link) {
		if (stream->started && prepare_rotation_in(stream, directory, true, err) < 0)
			return abandon_rotations(channel, err);
		copying += stream->started;
	}

	nd_snapshot_job_init(&snapshot.job);
	nd_channel_for_each_stream(channel, begin_snapshot, &snapshot);
	*window = nd_snapshot_job_await(&snapshot.job, copying);
	return snapshot.job.incomplete ? nd_reject(err, -EIO, "some of it could not be written")
				       : 0;
}
