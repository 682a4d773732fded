/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/channel_sinks.h"

#include "common/cleanup.h"

#include <errno.h>

static enum nd_content content_of(const struct nd_channel_settings *settings)
{
	if (settings->is_metadata)
		return ND_CONTENT_METADATA;
	return settings->monitored ? ND_CONTENT_INDEXED_PACKETS : ND_CONTENT_PACKETS;
}

static int prepare_order_in(struct nd_tap *tap, const char *directory, bool to_chunk,
			    struct nd_error *err)
{
	const struct nd_channel *channel = tap->channel;
	const struct nd_channel_settings *settings = &channel->settings;
	const struct nd_sink_request request = {
		.directory = directory,
		.name = tap->name,
		.drain = tap->drain,
		.content = content_of(settings),
		.cpu = tap->cpu,
		.packet_size = tap->packet_size,
		.packet_count = tap->packet_count,
		.disk_shift = (unsigned)channel->key,
		.file_size_limit = settings->is_metadata ? 0 : settings->file_size_limit,
		.file_count_limit = settings->file_count_limit,
		.live = settings->live,
		.shm_root = content_of(settings) == ND_CONTENT_INDEXED_PACKETS ? settings->shm_root
									       : NULL,
		.lineage = settings->monitored ? &tap->lineage : NULL,
	};

	tap->order = calloc(1, sizeof(*tap->order));
	if (!tap->order)
		return nd_fail(err, -ENOMEM, "preparing %s", tap->name);
	if (!to_chunk)
		return 0;

	struct nd_folder *folder = channel->chunk->folder;
	if (folder->ops->make_sink(folder, &request, &tap->order->sink, err) < 0)
		return err->code;
	tap->order->sink->chunk = channel->chunk->id;
	return 0;
}

static int prepare_order(struct nd_tap *tap, bool to_chunk, struct nd_error *err)
{
	return prepare_order_in(tap, tap->channel->settings.directory, to_chunk, err);
}

static int abandon_orders(struct nd_channel *channel, const struct nd_error *err)
{
	struct nd_tap *tap;

	cds_list_for_each_entry(tap, &channel->taps, link)
		nd_pivot_abandon(ND_TAKE(tap->order));
	return err->code;
}

static void note_destinations(struct nd_channel *channel)
{
	struct nd_tap *tap;

	cds_list_for_each_entry(tap, &channel->taps, link) {
		if (!tap->order)
			continue;
		tap->has_chunk = channel->chunk && tap->order->sink;
		tap->chunk_id = tap->has_chunk ? channel->chunk->id : 0;
	}
}

int nd_output_prepare_start(struct nd_channel *channel, struct nd_error *err)
{
	bool to_chunk = channel->chunk && channel->settings.monitored;
	struct nd_tap *tap;

	cds_list_for_each_entry(tap, &channel->taps, link)
		if (!tap->started && prepare_order(tap, to_chunk, err) < 0)
			return abandon_orders(channel, err);
	note_destinations(channel);
	return 0;
}

static void rotate_tap(struct nd_tap *tap)
{
	struct nd_pivot *pivot = ND_TAKE(tap->order);

	if (!pivot || tap->stream.ending)
		nd_pivot_abandon(pivot);
	else
		tap->ops->rotate(tap, pivot);
}

static bool heads_for(const struct nd_tap *tap, const struct nd_chunk *chunk)
{
	return tap->has_chunk && tap->chunk_id == chunk->id;
}

static bool has_new_chunk(const struct nd_tap *tap)
{
	return tap->channel->chunk && !heads_for(tap, tap->channel->chunk);
}

int nd_output_rotate(struct nd_channel *channel, struct nd_error *err)
{
	struct nd_tap *tap;

	if (!channel->settings.monitored)
		return 0;
	cds_list_for_each_entry(tap, &channel->taps, link)
		if (tap->started && prepare_order(tap, has_new_chunk(tap), err) < 0)
			return abandon_orders(channel, err);
	note_destinations(channel);
	nd_channel_tell_taps(channel, rotate_tap);
	return 0;
}

int nd_output_leave(struct nd_channel *channel, const struct nd_chunk *chunk, struct nd_error *err)
{
	struct nd_tap *tap;

	cds_list_for_each_entry(tap, &channel->taps, link) {
		if (!heads_for(tap, chunk))
			continue;
		if (prepare_order(tap, false, err) < 0)
			return abandon_orders(channel, err);
		tap->order->cuts = true;
	}
	note_destinations(channel);
	nd_channel_tell_taps(channel, rotate_tap);
	return 0;
}

int nd_output_publish(struct nd_channel *channel, struct nd_error *err)
{
	struct nd_folder *folder = channel->chunk ? channel->chunk->folder : NULL;

	channel->published = true;
	if (!channel->settings.live || !folder || !folder->ops->publish)
		return 0;
	return folder->ops->publish(folder, err);
}

static void begin_snapshot(struct nd_tap *tap, void *argument)
{
	struct nd_pivot *pivot = ND_TAKE(tap->order);
	struct nd_snapshot *snapshot = argument;

	if (tap->stream.ending) {
		nd_pivot_abandon(pivot);
		nd_recall_report(&snapshot->recall, true, ND_WINDOW_OF_NOTHING);
		return;
	}
	tap->snapshot = snapshot;
	tap->window = ND_WINDOW_OF_NOTHING;
	nd_stream_set_deadline(&tap->stream);
	tap->ops->take_snapshot(tap, pivot->sink);
	free(pivot);
}

int nd_output_snapshot(struct nd_channel *channel, const struct nd_snapshot_order *order,
		       struct nd_window *window, struct nd_error *err)
{
	struct nd_snapshot snapshot = {.packet_limit = order->packet_limit};
	const char *directory = order->directory ?: channel->settings.directory;
	unsigned copying = 0;
	struct nd_tap *tap;

	if (channel->settings.monitored || channel->settings.spliced)
		return nd_reject(err, -EINVAL, "it is not a snapshot session's mmap channel");
	if (!channel->chunk)
		return nd_reject(err, -EINVAL, "its session has no chunk to write to");
	cds_list_for_each_entry(tap, &channel->taps, link) {
		if (tap->started && prepare_order_in(tap, directory, true, err) < 0)
			return abandon_orders(channel, err);
		copying += tap->started;
	}

	nd_recall_init(&snapshot.recall);
	nd_channel_for_each_tap(channel, begin_snapshot, &snapshot);
	*window = nd_recall_await(&snapshot.recall, copying);
	return snapshot.recall.incomplete ? nd_reject(err, -EIO, "some of it could not be written")
					  : 0;
}
