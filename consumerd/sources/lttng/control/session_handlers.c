/* SPDX-License-Identifier: GPL-2.0-only */
/* Commands about the connection, a session, a relay or a chunk. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/control/handlers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <uuid/uuid.h>

/* Told that data is pending, `lttng stop` sleeps for 200 ms. It is usually written in less than
 * this, so the answer waits a little. */
#define MAX_LINGER (25 * ND_MILLISECOND)
#define FIRST_LINGER (200 * ND_MICROSECOND)

/* Time enough for a program that was exiting during a rotation to hang up. */
#define STRAGGLER_GRACE (2 * ND_SECOND)

/* Returns false, and says so, if an earlier command has set what `set_by` is about. */
static bool may_set(struct nd_exchange *exchange, uint64_t *set_by)
{
	const uint64_t command = nd_state_command(exchange->connection->setup.state);

	if (*set_by && *set_by != command) {
		exchange->status = ND_STATUS_ALREADY_SET;
		return false;
	}
	*set_by = command;
	return true;
}

int nd_handle_init(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_connection_slot *slot = exchange->connection->slot;

	if (may_set(exchange, &slot->introduced_by))
		memcpy(slot->daemon_uuid, exchange->command.daemon_uuid, ND_UUID_SIZE);
	return 0;
}

int nd_handle_monitor_pipe(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_channels *channels = &exchange->connection->channels;
	ND_CLEANUP(nd_closep) int pipe = nd_exchange_receive_fd(exchange, err);

	if (pipe < 0)
		return pipe;
	if (fcntl(pipe, F_SETFL, O_NONBLOCK) < 0)
		return nd_fail(err, -errno, "preparing the pipe");
	if (!may_set(exchange, &exchange->connection->slot->monitored_by))
		return 0;
	nd_slot_keep_fds(exchange->connection->slot,
			 &(struct nd_passed_fds){.count = 1, .fds = {pipe}});
	nd_closep(&channels->monitor_pipe);
	channels->monitor_pipe = nd_take_fd(&pipe);
	return 0;
}

static void ask_if_pending(struct nd_lttng_stream *stream, void *argument)
{
	*(bool *)argument |= stream->ops->pending(stream);
}

static bool session_has_pending_data(struct nd_channels *channels, uint64_t session)
{
	struct nd_channel *channel;
	bool pending = false;

	cds_list_for_each_entry(channel, &channels->all, link)
		if (channel->session == session && channel->settings.monitored)
			nd_channel_for_each_stream(channel, ask_if_pending, &pending);
	return pending;
}

int nd_handle_data_pending(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_channels *channels = &exchange->connection->channels;
	uint64_t start = nd_now();

	nd_relayd_peers_set_stop_pending(&exchange->connection->relayd_peers,
					 exchange->command.session, true);
	nd_channels_set_deadline(channels, exchange->command.session, true);
	while (session_has_pending_data(channels, exchange->command.session)) {
		uint64_t waited = nd_now() - start;
		struct timespec pause = nd_timespec(MAX(waited / 4, FIRST_LINGER));

		if (waited >= MAX_LINGER) {
			exchange->count = 1;
			break;
		}
		nanosleep(&pause, NULL);
	}
	return 0;
}

int nd_handle_relay_socket(struct nd_exchange *exchange, struct nd_error *err)
{
	int socket = nd_exchange_receive_fd(exchange, err);

	if (socket < 0)
		return socket;
	return nd_relayd_peers_add_socket(&exchange->connection->relayd_peers, &exchange->command,
					  socket, err);
}

/* A snapshot's relay is released with its chunk, so an unknown relay is not logged as an error. */
int nd_handle_destroy_relay(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_relayd_peer *peer =
		nd_relayd_peers_find(&exchange->connection->relayd_peers, exchange->command.peer);

	if (peer)
		nd_relayd_peer_release(peer);
	else
		exchange->status = ND_STATUS_RELAY_FAILED;
	return 0;
}

static int open_local_chunk(struct nd_connection *connection, struct nd_chunk *chunk,
			    const struct nd_chunk_facts *facts, int directory, struct nd_error *err)
{
	struct nd_output *output = connection->setup.output;
	char daemon[UUID_STR_LEN], identity[128];
	const struct nd_chunk_request request = {
		.chunk = *facts,
		.directory = directory,
		.uid = chunk->slot->uid,
		.gid = chunk->slot->gid,
		.identity = identity,
		.kept = nd_slot_as_parent(chunk->slot),
	};

	uuid_unparse_lower(facts->origin, daemon);
	snprintf(identity, sizeof(identity), "%s/%" PRIu64 "/%" PRIu64 "/%s", daemon,
		 chunk->session, chunk->id, facts->domain);
	return output->make(output, &request, &chunk->trace_chunk, err);
}

int nd_connection_open_chunk(struct nd_connection *connection, struct nd_chunk *chunk,
			     int directory, enum nd_chunk_past past, struct nd_error *err)
{
	const struct nd_chunk_slot *slot = chunk->slot;
	struct nd_chunk_facts facts = {
		.session = chunk->session,
		.id = chunk->id,
		.created = slot->created,
		.name = slot->name,
		.domain = connection->setup.domain == ND_LTTNG_UST ? "ust" : "kernel",
	};

	uuid_copy(facts.origin, connection->slot->daemon_uuid);
	if (!slot->to_relay)
		return open_local_chunk(connection, chunk, &facts, directory, err);

	struct nd_relayd_peer *peer = nd_relayd_peers_find(&connection->relayd_peers, slot->peer);
	if (!peer)
		return nd_reject(err, -ENOENT, "there is no relay %" PRIu64, slot->peer);
	return peer->remote->ops->make_chunk(peer->remote, &facts, past, &chunk->trace_chunk, err);
}

static int open_new_chunk(struct nd_exchange *exchange, struct nd_chunk *chunk,
			  struct nd_error *err)
{
	int directory = -1;

	if (!exchange->command.to_relay) {
		directory = nd_exchange_receive_fd(exchange, err);
		if (directory < 0)
			return directory;
		nd_slot_keep_fds(chunk->slot,
				 &(struct nd_passed_fds){.count = 1, .fds = {directory}});
	}
	return nd_connection_open_chunk(exchange->connection, chunk, directory, ND_CHUNK_IS_NEW,
					err);
}

/* Channels take the new chunk at once, and their streams when they are rotated. */
int nd_handle_create_chunk(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_connection *connection = exchange->connection;
	const struct nd_command *command = &exchange->command;
	struct nd_chunk *chunk =
		nd_chunks_find(&connection->chunks, command->session, command->chunk);
	struct nd_channel *channel;

	if (chunk && chunk->trace_chunk)
		return nd_reject(err, -EEXIST, "session %" PRIu64 " already has chunk %" PRIu64,
				 command->session, command->chunk);

	if (nd_chunks_add(&connection->chunks, nd_chunk_slot_new(&connection->chunks, command),
			  &chunk, err) < 0)
		return err->code;
	if (open_new_chunk(exchange, chunk, err) < 0) {
		nd_chunk_forget(chunk);
		return err->code;
	}
	nd_relayd_peers_set_stop_pending(&connection->relayd_peers, command->session,
					 chunk->is_snapshot);
	cds_list_for_each_entry(channel, &connection->channels.all, link)
		if (channel->session == chunk->session)
			channel->chunk = chunk;
	return 0;
}

static struct nd_chunk *named_chunk(struct nd_exchange *exchange)
{
	return nd_chunks_find(&exchange->connection->chunks, exchange->command.session,
			      exchange->command.chunk);
}

/* A session without a chunk is stopped or ending. No command ends a snapshot's relay. */
static void wind_down_relay(struct nd_exchange *exchange, const struct nd_chunk *closed)
{
	struct nd_connection *connection = exchange->connection;
	struct nd_relayd_peer *peer =
		nd_relayd_peers_find(&connection->relayd_peers, exchange->command.peer);

	if (peer && closed->is_snapshot)
		nd_relayd_peer_release(peer);
	else if (!nd_chunks_find_current(&connection->chunks, closed->session))
		nd_relayd_peers_set_stop_pending(&connection->relayd_peers, closed->session, true);
}

int nd_handle_close_chunk(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_chunk *chunk = named_chunk(exchange);
	struct nd_channel *channel;

	if (!chunk) {
		exchange->status = ND_STATUS_CHUNK_UNKNOWN;
		return 0;
	}
	cds_list_for_each_entry(channel, &exchange->connection->channels.all, link)
		if (channel->chunk == chunk)
			channel->chunk = NULL;

	struct nd_trace_chunk *trace_chunk = chunk->trace_chunk;
	bool has_location =
		trace_chunk && trace_chunk->ops->locate; /* any other may be gone once closed */
	nd_chunk_note_closing(chunk, exchange->command.chunk_end);
	if (exchange->command.chunk_end.action == ND_CHUNK_ERASED)
		nd_channels_erase_chunk(&exchange->connection->channels, chunk);
	nd_chunk_close(chunk, exchange->command.chunk_end);
	if (!nd_chunks_find_current(&exchange->connection->chunks, chunk->session))
		nd_channels_set_deadline(&exchange->connection->channels, chunk->session, true);
	if (has_location)
		exchange->path = trace_chunk->ops->locate(trace_chunk);
	if (exchange->command.to_relay)
		wind_down_relay(exchange, chunk);
	return 0;
}

/* The session daemon does not rotate the channels of a program that it has given up on, such as a
 * stopped one, and yet waits for their chunk. */
static int evict_stragglers(struct nd_channels *channels, const struct nd_chunk *chunk,
			    struct nd_error *err)
{
	struct nd_channel *channel;

	cds_list_for_each_entry(channel, &channels->all, link)
		if (channel->session == chunk->session && nd_channel_leave(channel, chunk, err) < 0)
			return err->code;
	return 0;
}

/* This is where a rotation learns of a failed relay. Refusing its new chunk instead would leave
 * `lttng clear` unanswered for ever. */
static enum nd_reply_code status_of_finished_chunk(struct nd_exchange *exchange)
{
	struct nd_relayd_peer *peer =
		nd_relayd_peers_find(&exchange->connection->relayd_peers, exchange->command.peer);

	if (exchange->command.to_relay && peer && peer->remote->ops->has_failed(peer->remote))
		return ND_STATUS_RELAY_FAILED;
	return ND_STATUS_CHUNK_UNKNOWN;
}

int nd_handle_chunk_exists(struct nd_exchange *exchange, struct nd_error *err)
{
	const struct nd_chunk *chunk = named_chunk(exchange);

	exchange->status = chunk ? ND_STATUS_CHUNK_EXISTS : status_of_finished_chunk(exchange);
	if (!chunk || chunk->trace_chunk || nd_now() - chunk->closed_at < STRAGGLER_GRACE)
		return 0;
	return evict_stragglers(&exchange->connection->channels, chunk, err);
}
