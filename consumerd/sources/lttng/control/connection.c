/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/connection.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/sources/lttng/control/handlers.h"
#include "consumerd/sources/lttng/stall/stall_workers.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"
#include "consumerd/sources/lttng/ust/requester.h"
#include "consumerd/sources/lttng/wire/dialect.h"

#include <errno.h>

/* Programs let go of their rings when they notice that the session daemon has gone. One that is
 * stopped, or a child that inherited the descriptors, never does. */
#define GRACE (2 * ND_SECOND)

enum {
	METADATA_TIMEOUT_SECONDS = 10
};

static void finish_channels(struct nd_connection *connection, bool drained_ones_too)
{
	struct nd_channel *channel, *next;

	cds_list_for_each_entry_safe(channel, next, &connection->channels.all, link) {
		const struct nd_channel_settings *settings = &channel->settings;
		bool ends_by_itself =
			settings->monitored &&
			(!settings->is_metadata || connection->setup.domain == ND_LTTNG_KERNEL);

		channel->chunk = NULL;
		if (drained_ones_too || !ends_by_itself)
			nd_channel_finish(channel);
	}
}

static void grace_ended(struct nd_timer *timer)
{
	finish_channels(ND_CONTAINER_OF(timer, struct nd_connection, grace), true);
}

static void stop_taking_commands(struct nd_connection *connection)
{
	struct nd_channel *channel;

	nd_loop_cancel_watch(connection->setup.loop, &connection->commands);
	cds_list_for_each_entry(channel, &connection->channels.all, link)
		nd_channel_orphan(channel);
	nd_closep(&connection->setup.command_socket);
}

static void close_sockets(struct nd_connection *connection)
{
	stop_taking_commands(connection);
	nd_requester_stop(ND_TAKE(connection->channels.requester));
	nd_closep(&connection->channels.monitor_pipe);
}

static void close_connection(struct nd_connection *connection)
{
	if (connection->closing)
		return;
	connection->closing = true;
	close_sockets(connection);
	finish_channels(connection, false);
	nd_chunks_close_all(&connection->chunks);
	nd_relayd_peers_release_all(&connection->relayd_peers);
	nd_loop_set_timer(connection->setup.loop, &connection->grace, GRACE);
}

static void fetch_last_metadata(struct nd_connection *connection)
{
	struct nd_channel *channel;
	struct nd_error err;

	nd_socket_set_timeout(connection->setup.metadata_socket, METADATA_TIMEOUT_SECONDS);
	cds_list_for_each_entry(channel, &connection->channels.all, link)
		if (channel->settings.monitored && channel->settings.is_metadata &&
		    nd_ust_metadata_channel_takes_requests(channel) &&
		    nd_ust_metadata_channel_refresh(channel, &err) < 0 && err.code != -EPIPE)
			nd_log_error("the newest kinds of event may be unreadable: %s", err.text);
}

/* Metadata that is fetched after the rings' last packets are fixed describes all of those. */
void nd_connection_leave(struct nd_connection *connection)
{
	struct nd_channel *channel, *next;

	if (connection->closing)
		return;
	stop_taking_commands(connection);
	cds_list_for_each_entry_safe(channel, next, &connection->channels.all, link)
		if (!channel->settings.is_metadata)
			nd_channel_finish(channel);
	if (connection->channels.requester)
		fetch_last_metadata(connection);
	close_connection(connection);
	finish_channels(connection, true);
}

bool nd_connection_has_ended(struct nd_connection *connection)
{
	return connection->closing && cds_list_empty(&connection->channels.all) &&
	       cds_list_empty(&connection->chunks.all) &&
	       cds_list_empty(&connection->relayd_peers.all);
}

static void command_arrived(struct nd_watch *watch, uint32_t events)
{
	struct nd_connection *connection = ND_CONTAINER_OF(watch, struct nd_connection, commands);
	struct nd_error err;

	if (nd_dispatch_command(connection, &err) == 0)
		return;
	if (err.code != -EPIPE)
		nd_log_error("leaving the session daemon: %s", err.text);
	close_connection(connection);
}

static void program_exited(struct nd_exits *exits)
{
	nd_monitor_look_for_stalls(&ND_CONTAINER_OF(exits, struct nd_connection, exits)->channels);
}

static int prepare_for_programs(struct nd_connection *connection, struct nd_error *err)
{
	struct nd_channels *channels = &connection->channels;

	if (nd_requester_start(&connection->requester, connection->setup.metadata_socket,
			       connection->setup.state, &connection->slot->requested_key, err) < 0)
		return err->code;
	channels->requester = connection->requester;
	if (!nd_dialect->reports_exits)
		nd_exits_watch(&connection->exits, channels->loop, connection->setup.wait_page,
			       program_exited);
	return nd_stall_workers_start(&channels->stall_workers, channels->loop, channels->requester,
				      err);
}

int nd_connection_init(struct nd_connection *connection, const struct nd_connection_setup *setup,
		       struct nd_error *err)
{
	*connection = (struct nd_connection){
		.setup = *setup,
		.commands.ready = command_arrived,
		.channels = {.engine = setup->engine,
			     .loop = setup->loop,
			     .monitor_pipe = -1,
			     .state = setup->state,
			     .daemon_socket = setup->daemon_socket,
			     .command_is_repeat = setup->begin.is_unfinished[ND_COMMANDS],
			     .all = CDS_LIST_HEAD_INIT(connection->channels.all)},
		.chunks = {.loop = setup->loop,
			   .state = setup->state,
			   .all = CDS_LIST_HEAD_INIT(connection->chunks.all)},
		.relayd_peers = {.engine = setup->engine,
				 .loop = setup->loop,
				 .state = setup->state,
				 .open = setup->open_relay,
				 .all = CDS_LIST_HEAD_INIT(connection->relayd_peers.all)},
		.grace.expire = grace_ended,
		.slot = nd_slot_adopt(nd_state_top(setup->state), ND_SLOT_CONNECTION,
				      sizeof(*connection->slot)),
	};
	if (!connection->slot)
		return nd_fail(err, -ENOMEM, "making the state's file");
	if (setup->domain == ND_LTTNG_UST && prepare_for_programs(connection, err) < 0)
		return err->code;
	return nd_loop_watch(setup->loop, &connection->commands, setup->command_socket, EPOLLIN,
			     err);
}

void nd_connection_deinit(struct nd_connection *connection)
{
	close_sockets(connection);
	nd_closep(&connection->setup.metadata_socket);
	nd_closep(&connection->setup.daemon_socket);
	nd_loop_cancel_timer(connection->setup.loop, &connection->grace);
	nd_exits_deinit(&connection->exits);
	nd_stall_workers_stop(ND_TAKE(connection->channels.stall_workers));
	free(ND_TAKE(connection->requester));
}
