/* SPDX-License-Identifier: GPL-2.0-only */
/* Commands that only the user-space consumer gets. */
#include "consumerd/sources/lttng/control/handlers.h"
#include "consumerd/sources/lttng/stream/data_stream.h"
#include "consumerd/sources/lttng/ust/data_channel.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"
#include "consumerd/sources/lttng/wire/wire.h"

#include <errno.h>

int nd_handle_ust_channel(struct nd_exchange *exchange, struct nd_error *err)
{
	const struct nd_command *command = &exchange->command;
	struct nd_channels *channels = &exchange->connection->channels;
	struct nd_channel *channel;
	struct nd_chunk *chunk;
	int r = nd_exchange_find_chunk(exchange, &chunk, err);

	if (r >= 0)
		r = (command->channel.is_metadata ? nd_ust_metadata_channel_new
						  : nd_ust_data_channel_new)(
			&channel, channels, nd_channel_slot_new(channels, command), chunk, err);
	if (r < 0)
		return nd_wrap(err, "channel %s", command->channel.name);
	exchange->count = channel->stream_count;
	return 0;
}

int nd_handle_get_channel(struct nd_exchange *exchange, struct nd_error *err)
{
	if (!nd_ust_data_channel_can_send(exchange->channel))
		return nd_reject(err, -EALREADY, "it has been sent before");

	/* A session that had no channel when it was started again says so only by this. */
	nd_relayd_peers_set_stop_pending(&exchange->connection->relayd_peers,
					 exchange->channel->session, false);
	exchange->broken = nd_wire_send_status(exchange->socket, ND_STATUS_OK, err) < 0 ||
			   nd_ust_data_channel_send(exchange->channel, exchange->socket, err) < 0;
	return exchange->broken ? err->code : 0;
}

int nd_handle_set_up_metadata(struct nd_exchange *exchange, struct nd_error *err)
{
	return nd_ust_metadata_channel_set_up(exchange->channel, err);
}

/* The text is acknowledged once it is cached. DATA_PENDING and TRACE_CHUNK_EXISTS tell when it has
 * been written. */
int nd_handle_push_metadata(struct nd_exchange *exchange, struct nd_error *err)
{
	const struct nd_fragment *fragment = &exchange->command.fragment;

	if (fragment->size == 0)
		return 0;
	if (nd_metadata_check_fragment(fragment, err) < 0)
		return err->code;

	int r = nd_wire_send_status(exchange->socket, ND_STATUS_OK, err);
	if (r == 0)
		r = nd_metadata_cache_receive(nd_ust_metadata_channel_cache(exchange->channel),
					      fragment, exchange->socket, err);
	exchange->broken = r < 0;
	if (r < 0)
		return r;
	exchange->status = r;
	return 0;
}

static void note_exit(struct nd_lttng_stream *stream, void *writer)
{
	nd_data_stream_note_exit(stream, *(const uint32_t *)writer);
}

static bool is_held_by(struct nd_channel *channel, uint32_t writer)
{
	struct nd_lttng_stream *stream;

	cds_list_for_each_entry(stream, &channel->streams, link)
		if (nd_data_stream_is_held_by(stream, writer))
			return true;
	return false;
}

/* The reply of 0 promises no acknowledgement: those only free the writer's number. */
int nd_handle_writer_exit(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_command *command = &exchange->command;
	struct nd_channel *channel;

	cds_list_for_each_entry(channel, &exchange->connection->channels.all, link)
		if (channel->session == command->session && !channel->settings.is_metadata &&
		    is_held_by(channel, command->writer))
			nd_channel_for_each_stream(channel, note_exit, &command->writer);
	/* It may have died between two packets, where it owned neither. */
	nd_monitor_look_for_stalls(&exchange->connection->channels);
	return 0;
}
