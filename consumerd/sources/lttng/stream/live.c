/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/live.h"

#include "consumerd/sources/lttng/stream/metadata_stream.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"

static void set_out(struct nd_live *live);

static struct nd_live *live_of(struct nd_task *task)
{
	return ND_CONTAINER_OF(task, struct nd_live, errand.task);
}

void nd_waiters_wake(struct cds_list_head *waiters)
{
	struct nd_waiter *waiter, *next;

	cds_list_for_each_entry_safe(waiter, next, waiters, link) {
		cds_list_del(&waiter->link);
		nd_loop_post(waiter->home, &waiter->task);
	}
}

/* NULL before it has started and after it has ended. */
static struct nd_channel *metadata_channel_of(const struct nd_channel *data)
{
	for (struct nd_channel *channel = NULL;
	     (channel = nd_channel_next_metadata(data, channel));)
		if (channel->running_count > 0)
			return channel;
	return NULL;
}

static void come_back(struct nd_task *task)
{
	struct nd_live *live = live_of(task);
	struct nd_remote_stream *remote = live->stream->remote;

	live->under_way = false;
	remote->ops->describe(remote, live->vouching_for);
	if (live->stream_finished)
		nd_lttng_stream_finished(&live->stream->base);
	else if (live->taken > live->vouching_for)
		set_out(live);
}

static void wait_at_stream(struct nd_lttng_stream *stream, void *argument)
{
	nd_metadata_stream_wake_when_stored(stream, argument);
}

static void await_storage(struct nd_task *task)
{
	struct nd_live *live = live_of(task);
	struct nd_channel *metadata = metadata_channel_of(live->stream->channel);

	live->errand.task.run = come_back;
	live->errand.home = nd_drain_loop(live->stream->drain);
	if (metadata)
		nd_channel_for_each_stream(metadata, wait_at_stream, &live->errand);
	else
		nd_loop_post(live->errand.home, task);
}

/* The kernel's metadata needs no fetching. */
static void fetch(struct nd_task *task)
{
	struct nd_live *live = live_of(task);
	struct nd_channel *metadata = metadata_channel_of(live->stream->channel);

	live->errand.task.run = await_storage;
	live->errand.home = live->stream->control;
	if (metadata && nd_ust_metadata_channel_takes_requests(metadata))
		nd_ust_metadata_channel_refresh_for(metadata, &live->errand);
	else
		await_storage(task);
}

static void set_out(struct nd_live *live)
{
	live->under_way = true;
	live->vouching_for = live->taken;
	live->errand.task.run = fetch;
	nd_loop_post(live->stream->control, &live->errand.task);
}

void nd_live_note_packet(struct nd_live *live)
{
	live->taken++;
	if (!live->under_way && live->stream->remote)
		set_out(live);
}

void nd_live_finish_stream(struct nd_live *live)
{
	live->stream_finished = true;
	if (!live->under_way)
		nd_lttng_stream_finished(&live->stream->base);
}
