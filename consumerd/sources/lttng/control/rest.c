/* SPDX-License-Identifier: GPL-2.0-only */
/* Bringing a connection to rest, so that its engine can let go. The slots are current at every
 * moment, so most streams need nothing for that. It is for whole files, for packets that have left
 * their ring, and for lttng-relayd, whose sockets must be between two messages. */
#include "consumerd/sources/lttng/control/connection.h"

#include "common/clock.h"
#include "consumerd/sources/lttng/stream/live.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"

#include <stdlib.h>

#define POLL_PERIOD ND_MILLISECOND
/* Rings fill while their streams are paused, so those steps wait only this long. */
#define PAUSE_TIMEOUT ND_SECOND

struct rest {
	struct nd_connection *connection;
	struct nd_timer poll;
	bool stores_all;
	enum nd_rest_step step;
	bool streams_are_done;
	unsigned requests; /* for metadata, that have yet to be answered */
};

struct request {
	struct nd_waiter waiter;
	struct rest *rest;
};

static void take_step(struct nd_lttng_stream *stream, void *argument)
{
	struct rest *rest = argument;

	rest->streams_are_done &= stream->ops->rest(stream, rest->step, rest->stores_all);
}

static bool channel_is_done(struct rest *rest, struct nd_channel *channel)
{
	rest->streams_are_done = true;
	nd_channel_for_each_stream(channel, take_step, rest);
	return rest->streams_are_done;
}

static bool data_is_done(struct rest *rest)
{
	struct nd_channel *channel;
	bool done = true;

	cds_list_for_each_entry(channel, &rest->connection->channels.all, link)
		if (!channel->settings.is_metadata)
			done &= channel_is_done(rest, channel);
	return done || rest->connection->closing;
}

static bool metadata_has_come(struct rest *rest)
{
	return rest->requests == 0;
}

/* One session that cannot come to rest does not keep another's relay from being saved. */
static bool all_is_saved(struct rest *rest)
{
	struct nd_connection *connection = rest->connection;
	struct nd_relayd_peer *peer;
	struct nd_channel *channel;
	bool done = true;

	cds_list_for_each_entry(channel, &connection->channels.all, link)
		if (channel->settings.is_metadata)
			done &= channel_is_done(rest, channel);
	cds_list_for_each_entry(peer, &connection->relayd_peers.all, link) {
		bool is_saved = peer->remote || peer->control_socket >= 0;

		cds_list_for_each_entry(channel, &connection->channels.all, link)
			if (channel->session == peer->session)
				is_saved &= channel_is_done(rest, channel);
		done &= is_saved && (!peer->remote || peer->remote->ops->save(peer->remote));
	}
	return done;
}

static void time_to_poll(struct nd_timer *timer)
{
}

static void run_until(struct rest *rest, bool (*is_done)(struct rest *rest), uint64_t timeout)
{
	struct nd_loop *loop = rest->connection->setup.loop;

	for (uint64_t start = nd_now(); !is_done(rest) && nd_now() - start < timeout;) {
		nd_loop_set_timer(loop, &rest->poll, POLL_PERIOD + (nd_now() - start) / 16);
		while (rest->poll.set)
			nd_loop_step(loop);
	}
}

static void request_returned(struct nd_task *task)
{
	struct request *request = ND_CONTAINER_OF(task, struct request, waiter.task);

	request->rest->requests--;
	free(request);
}

/* Metadata that is fetched after the streams have paused describes all that they stored. */
static void request_metadata(struct rest *rest)
{
	struct nd_channel *channel;

	cds_list_for_each_entry(channel, &rest->connection->channels.all, link) {
		bool is_due = channel->settings.monitored && channel->settings.is_metadata &&
			      nd_ust_metadata_channel_takes_requests(channel);
		struct request *request = is_due ? malloc(sizeof(*request)) : NULL;

		if (!request)
			continue;
		*request = (struct request){
			{.task.run = request_returned, .home = channel->channels->loop}, rest};
		rest->requests++;
		nd_ust_metadata_channel_refresh_for(channel, &request->waiter);
	}
}

bool nd_connection_come_to_rest(struct nd_connection *connection, bool stores_all, uint64_t timeout)
{
	struct rest rest = {.connection = connection,
			    .poll.expire = time_to_poll,
			    .stores_all = stores_all,
			    .step = ND_REST_CATCH_UP};

	run_until(&rest, data_is_done, timeout);
	if (connection->closing)
		return false;
	nd_loop_cancel_watch(connection->setup.loop, &connection->commands);
	rest.step = ND_REST_PAUSE;
	run_until(&rest, data_is_done, PAUSE_TIMEOUT);
	if (stores_all)
		request_metadata(&rest);
	run_until(&rest, metadata_has_come, PAUSE_TIMEOUT);
	run_until(&rest, all_is_saved, PAUSE_TIMEOUT);
	return true;
}
