/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/handlers.h"

#include "common/log.h"
#include "common/socket.h"
#include "consumerd/sources/lttng/wire/wire.h"

#include <errno.h>
#include <inttypes.h>

struct command {
	const char *name;
	nd_handler *handle;
	enum nd_lttng_domain only_for; /* 0 for both */
	enum {
		REPLY_STATUS,
		REPLY_CHANNEL,
		REPLY_NUMBER,
		REPLY_COUNT,
		REPLY_CHUNK_CLOSED,
		REPLY_SENT, /* by the handler, up to its last word, unless it fails */
	} reply;
	enum {
		NO_CHANNEL,
		ANY_CHANNEL,
		DATA_CHANNEL,
		METADATA_CHANNEL,
	} needs;
	bool accepts_closed;
	enum nd_reply_code if_missing; /* what the session daemon accepts for an exited program */
	enum nd_reply_code if_failed;
};

static const struct command commands[ND_COMMAND_KINDS] = {
	[ND_INIT] = {"INIT", nd_handle_init},
	[ND_SET_CHANNEL_MONITOR_PIPE] = {"SET_CHANNEL_MONITOR_PIPE", nd_handle_monitor_pipe,
					 .if_failed = ND_STATUS_NO_DESCRIPTOR},
	[ND_DATA_PENDING] = {"DATA_PENDING", nd_handle_data_pending, .reply = REPLY_NUMBER},
	[ND_ADD_RELAYD_SOCKET] = {"ADD_RELAYD_SOCKET", nd_handle_relay_socket,
				  .if_failed = ND_STATUS_RELAY_FAILED},
	[ND_DESTROY_RELAYD] = {"DESTROY_RELAYD", nd_handle_destroy_relay},

	[ND_CREATE_TRACE_CHUNK] = {"CREATE_TRACE_CHUNK", nd_handle_create_chunk,
				   .if_failed = ND_STATUS_CHUNK_CREATION_FAILED},
	[ND_CLOSE_TRACE_CHUNK] = {"CLOSE_TRACE_CHUNK", nd_handle_close_chunk,
				  .reply = REPLY_CHUNK_CLOSED},
	[ND_TRACE_CHUNK_EXISTS] = {"TRACE_CHUNK_EXISTS", nd_handle_chunk_exists},

	[ND_ASK_CHANNEL_CREATION] = {"ASK_CHANNEL_CREATION", nd_handle_ust_channel, ND_LTTNG_UST,
				     .reply = REPLY_CHANNEL, .if_failed = ND_STATUS_CHANNEL_FAILED},
	[ND_GET_CHANNEL] = {"GET_CHANNEL", nd_handle_get_channel, ND_LTTNG_UST,
			    .needs = DATA_CHANNEL, .if_missing = ND_STATUS_CHANNEL_NOT_FOUND},
	[ND_SETUP_METADATA] = {"SETUP_METADATA", nd_handle_set_up_metadata, ND_LTTNG_UST,
			       .needs = METADATA_CHANNEL,
			       .if_missing = ND_STATUS_UST_CHANNEL_NOT_FOUND,
			       .if_failed = ND_STATUS_METADATA_FAILED},
	[ND_PUSH_METADATA] = {"PUSH_METADATA", nd_handle_push_metadata, ND_LTTNG_UST,
			      .needs = METADATA_CHANNEL, .if_missing = ND_STATUS_CHANNEL_FAILED,
			      .if_failed = ND_STATUS_METADATA_FAILED},
	[ND_CLOSE_METADATA] = {"CLOSE_METADATA", nd_handle_destroy, ND_LTTNG_UST,
			       .needs = METADATA_CHANNEL,
			       .if_missing = ND_STATUS_UST_CHANNEL_NOT_FOUND},
	[ND_FLUSH_CHANNEL] = {"FLUSH_CHANNEL", nd_handle_flush, ND_LTTNG_UST, .needs = DATA_CHANNEL,
			      .accepts_closed = true,
			      .if_missing = ND_STATUS_UST_CHANNEL_NOT_FOUND},
	[ND_CLEAR_QUIESCENT_CHANNEL] = {"CLEAR_QUIESCENT_CHANNEL", nd_handle_resume, ND_LTTNG_UST,
					.needs = DATA_CHANNEL,
					.if_missing = ND_STATUS_UST_CHANNEL_NOT_FOUND},
	[ND_RECLAIM_SESSION_OWNER_ID] = {"RECLAIM_SESSION_OWNER_ID", nd_handle_writer_exit,
					 ND_LTTNG_UST, .reply = REPLY_NUMBER},
	[ND_GET_CHANNELS_MEMORY_USAGE] = {"GET_CHANNELS_MEMORY_USAGE", nd_handle_memory_usage,
					  .reply = REPLY_SENT},
	[ND_RECLAIM_CHANNELS_MEMORY] = {"RECLAIM_CHANNELS_MEMORY", nd_handle_reclaim,
					.reply = REPLY_SENT},

	[ND_ADD_CHANNEL] = {"ADD_CHANNEL", nd_handle_kernel_channel, ND_LTTNG_KERNEL,
			    .if_failed = ND_STATUS_CHANNEL_FAILED},
	[ND_ADD_STREAM] = {"ADD_STREAM", nd_handle_kernel_stream, ND_LTTNG_KERNEL,
			   .needs = ANY_CHANNEL, .if_missing = ND_STATUS_CHANNEL_NOT_FOUND,
			   .if_failed = ND_STATUS_STREAM_FAILED},
	[ND_STREAMS_SENT] = {"STREAMS_SENT", nd_handle_streams_sent, ND_LTTNG_KERNEL,
			     .needs = ANY_CHANNEL, .if_missing = ND_STATUS_CHANNEL_NOT_FOUND},

	[ND_DESTROY_CHANNEL] = {"DESTROY_CHANNEL", nd_handle_destroy, .needs = ANY_CHANNEL},
	[ND_ROTATE_CHANNEL] = {"ROTATE_CHANNEL", nd_handle_rotate, .needs = ANY_CHANNEL,
			       .if_missing = ND_STATUS_CHANNEL_NOT_FOUND,
			       .if_failed = ND_STATUS_ROTATION_FAILED},
	[ND_SNAPSHOT_CHANNEL] = {"SNAPSHOT_CHANNEL", nd_handle_snapshot, .needs = ANY_CHANNEL,
				 .if_missing = ND_STATUS_CHANNEL_NOT_FOUND,
				 .if_failed = ND_STATUS_SNAPSHOT_FAILED},
	[ND_CLEAR_CHANNEL] = {"CLEAR_CHANNEL", nd_handle_clear, .needs = ANY_CHANNEL},
	[ND_OPEN_CHANNEL_PACKETS] = {"OPEN_CHANNEL_PACKETS", nd_handle_open_packets,
				     .needs = DATA_CHANNEL},
	[ND_DISCARDED_EVENTS] = {"DISCARDED_EVENTS", nd_handle_discarded_events,
				 .reply = REPLY_COUNT, .needs = DATA_CHANNEL,
				 .accepts_closed = true},
	[ND_LOST_PACKETS] = {"LOST_PACKETS", nd_handle_lost_packets, .reply = REPLY_COUNT,
			     .needs = DATA_CHANNEL, .accepts_closed = true},
};

static const struct command *command_for(uint32_t kind)
{
	static const struct command unknown = {0};

	return kind < nd_dialect->command_kinds ? &commands[kind] : &unknown;
}

static int execute(const struct command *command, struct nd_exchange *exchange,
		   struct nd_error *err)
{
	if (!command->handle)
		return nd_reject(err, -EBADMSG, "LTTng %s has no command %u", nd_dialect->name,
				 exchange->command.kind);
	if (command->only_for && command->only_for != exchange->connection->setup.domain)
		return nd_reject(err, -EBADMSG, "it is meant for the other tracer's consumer");
	if (command->needs == NO_CHANNEL)
		return command->handle(exchange, err);

	struct nd_channel *channel =
		nd_channels_find(&exchange->connection->channels, exchange->command.key);
	if (!channel || (channel->closed && !command->accepts_closed)) {
		exchange->status = command->if_missing;
		return 0;
	}
	if (command->needs == (channel->settings.is_metadata ? DATA_CHANNEL : METADATA_CHANNEL))
		return nd_reject(err, -EBADMSG, "%s is the wrong kind of channel",
				 channel->settings.name);

	exchange->channel = channel;
	if (command->handle(exchange, err) < 0)
		return nd_wrap(err, "channel %s", channel->settings.name);
	return 0;
}

static int reply(const struct command *command, const struct nd_exchange *exchange,
		 struct nd_error *err)
{
	struct nd_reply reply;

	switch (command->reply) {
	case REPLY_CHANNEL:
		nd_wire_put_channel_status(&reply, exchange->status,
					   exchange->status ? 0 : exchange->command.key,
					   (uint32_t)exchange->count);
		break;
	case REPLY_NUMBER:
		nd_wire_put_number(&reply, (uint32_t)exchange->count);
		break;
	case REPLY_COUNT:
		nd_wire_put_count(&reply, exchange->count);
		break;
	case REPLY_CHUNK_CLOSED:
		nd_wire_put_chunk_closed(&reply, exchange->status, exchange->path ?: "");
		break;
	default:
		nd_wire_put_status(&reply, exchange->status);
		if (command->reply == REPLY_SENT && exchange->status == ND_STATUS_OK)
			nd_wire_put_number(&reply, (uint32_t)exchange->count);
	}

	int r = nd_state_reply(exchange->connection->setup.state, ND_COMMANDS, reply.bytes,
			       reply.size);
	exchange->connection->channels.command_is_repeat = false;
	return r < 0 ? nd_fail(err, r, "replying") : 0;
}

int nd_dispatch_command(struct nd_connection *connection, struct nd_error *err)
{
	struct nd_exchange exchange = {.connection = connection,
				       .socket = connection->setup.command_socket};
	struct nd_message message;

	if (nd_wire_receive(exchange.socket, &message, err) < 0)
		return nd_wrap(err, "receiving a command");

	int r = nd_wire_decode(&message, &exchange.command, err);
	const struct command *command = command_for(exchange.command.kind);
	const char *name = command->name ?: "a command";

	nd_log_debug("%s, key %" PRIu64, name, exchange.command.key);
	if (r < 0 || execute(command, &exchange, err) < 0) {
		if (exchange.broken)
			return nd_wrap(err, "%s", name);
		nd_log_error("refusing %s: %s", name, err->text);
		nd_engine_note_refusal(connection->setup.engine, err);
		if (exchange.status == ND_STATUS_OK)
			exchange.status = command->if_failed ?: ND_STATUS_INVALID;
	}
	nd_log_flush(); /* whoever gave the command may read the log next */
	return reply(command, &exchange, err);
}

int nd_exchange_receive_fd(struct nd_exchange *exchange, struct nd_error *err)
{
	int r = nd_wire_send_status(exchange->socket, ND_STATUS_OK, err);

	if (r == 0)
		r = nd_socket_receive_fd(exchange->socket, err);
	exchange->broken = r < 0 && r != -EBADF;
	return r;
}

int nd_exchange_find_relay(struct nd_exchange *exchange, struct nd_relayd_peer **peer,
			   struct nd_error *err)
{
	*peer = nd_relayd_peers_find(&exchange->connection->relayd_peers, exchange->command.peer);
	if (!*peer)
		return nd_reject(err, -ENOENT, "there is no relay %" PRIu64,
				 exchange->command.peer);
	return 0;
}

int nd_exchange_find_chunk(struct nd_exchange *exchange, struct nd_chunk **chunk,
			   struct nd_error *err)
{
	const struct nd_command *command = &exchange->command;
	struct nd_relayd_peer *peer;

	*chunk = NULL;
	if (command->to_relay && command->channel.monitored &&
	    nd_exchange_find_relay(exchange, &peer, err) < 0)
		return err->code;
	if (!command->channel.has_chunk)
		return 0;
	*chunk = nd_chunks_find(&exchange->connection->chunks, command->session, command->chunk);
	if (!*chunk || !(*chunk)->trace_chunk)
		return nd_reject(err, -ENOENT, "session %" PRIu64 " has no open chunk %" PRIu64,
				 command->session, command->chunk);
	return 0;
}
