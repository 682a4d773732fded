/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/live.h"

#include "consumerd/sources/lttng/stream/metadata_stream.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"

static void send_request(struct nd_live *live);

static struct nd_live *live_of(struct nd_task *task)
{
	return ND_CONTAINER_OF(task, struct nd_live, request.task);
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

static void request_returned(struct nd_task *task)
{
	struct nd_live *live = live_of(task);
	struct nd_remote_stream *remote = live->stream->remote;

	live->in_flight = false;
	remote->ops->describe(remote, live->requested_for);
	if (live->stream_finished)
		nd_lttng_stream_finished(&live->stream->base);
	else if (live->taken > live->requested_for)
		send_request(live);
}

static void wait_at_stream(struct nd_lttng_stream *stream, void *argument)
{
	nd_metadata_stream_wake_when_stored(stream, argument);
}

static void await_storage(struct nd_task *task)
{
	struct nd_live *live = live_of(task);
	struct nd_channel *metadata = metadata_channel_of(live->stream->channel);

	live->request.task.run = request_returned;
	live->request.home = nd_drain_loop(live->stream->drain);
	if (metadata)
		nd_channel_for_each_stream(metadata, wait_at_stream, &live->request);
	else
		nd_loop_post(live->request.home, task);
}

/* The kernel's metadata needs no fetching. */
static void fetch(struct nd_task *task)
{
	struct nd_live *live = live_of(task);
	struct nd_channel *metadata = metadata_channel_of(live->stream->channel);

	live->request.task.run = await_storage;
	live->request.home = live->stream->control;
	if (metadata && nd_ust_metadata_channel_takes_requests(metadata))
		nd_ust_metadata_channel_refresh_for(metadata, &live->request);
	else
		await_storage(task);
}

static void send_request(struct nd_live *live)
{
	live->in_flight = true;
	live->requested_for = live->taken;
	live->request.task.run = fetch;
	nd_loop_post(live->stream->control, &live->request.task);
}

void nd_live_note_packet(struct nd_live *live)
{
	live->taken++;
	if (!live->in_flight && live->stream->remote)
		send_request(live);
}

void nd_live_finish_stream(struct nd_live *live)
{
	live->stream_finished = true;
	if (!live->in_flight)
		nd_lttng_stream_finished(&live->stream->base);
}
