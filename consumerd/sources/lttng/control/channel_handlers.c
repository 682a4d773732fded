/* SPDX-License-Identifier: GPL-2.0-only */
/* Commands about a channel of either tracer. */
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/control/handlers.h"
#include "consumerd/sources/lttng/stream/data_stream.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"

static bool is_user_space(const struct nd_exchange *exchange)
{
	return exchange->connection->setup.domain == ND_LTTNG_UST;
}

static void set_deadline(struct nd_channel *channel, bool set)
{
	if (channel->has_deadline != set)
		nd_channels_set_deadline(channel->channels, channel->session, set);
}

/* Per-process rings are flushed when their program exits too, which nobody waits for. */
int nd_handle_flush(struct nd_exchange *exchange, struct nd_error *err)
{
	nd_channel_tell_streams(exchange->channel, nd_data_stream_quiesce);
	nd_monitor_send_extra_sample(exchange->channel);
	if (!nd_channel_is_per_process(&exchange->channel->settings))
		set_deadline(exchange->channel, true);
	return 0;
}

int nd_handle_resume(struct nd_exchange *exchange, struct nd_error *err)
{
	nd_channel_tell_streams(exchange->channel, nd_data_stream_resume);
	set_deadline(exchange->channel, false);
	return 0;
}

int nd_handle_open_packets(struct nd_exchange *exchange, struct nd_error *err)
{
	nd_relayd_peers_set_stop_pending(&exchange->connection->relayd_peers,
					 exchange->channel->session, false);
	nd_channel_tell_streams(exchange->channel, nd_data_stream_mark_start);
	set_deadline(exchange->channel, false);
	return 0;
}

int nd_handle_clear(struct nd_exchange *exchange, struct nd_error *err)
{
	if (!exchange->channel->settings.is_metadata)
		nd_channel_tell_streams(exchange->channel, nd_data_stream_clear);
	return 0;
}

int nd_handle_rotate(struct nd_exchange *exchange, struct nd_error *err)
{
	return nd_channel_rotate(exchange->channel, err);
}

int nd_handle_snapshot(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_output *output = exchange->connection->setup.output;
	struct nd_channel *channel = exchange->channel;
	struct nd_window window = ND_WINDOW_OF_NOTHING;

	if (channel->settings.is_metadata && is_user_space(exchange) &&
	    nd_ust_metadata_channel_refresh(channel, err) < 0)
		return err->code;

	int r = nd_channel_snapshot(channel, &exchange->command.snapshot, &window, err);
	if (output->note_snapshot && channel->chunk)
		output->note_snapshot(output, channel->chunk->trace_chunk, window);
	return r;
}

int nd_handle_destroy(struct nd_exchange *exchange, struct nd_error *err)
{
	nd_channel_finish(exchange->channel);
	return 0;
}

static void add_losses(struct nd_lttng_stream *stream, void *argument)
{
	nd_data_stream_add_losses(stream, argument);
}

/* As under the stock consumer, what a user-space snapshot session leaves out is not a loss. */
static struct nd_losses losses_of(struct nd_exchange *exchange)
{
	struct nd_losses losses = {0};

	if (exchange->channel->settings.monitored || !is_user_space(exchange))
		nd_channel_for_each_stream(exchange->channel, add_losses, &losses);
	return losses;
}

int nd_handle_discarded_events(struct nd_exchange *exchange, struct nd_error *err)
{
	exchange->count = losses_of(exchange).events;
	return 0;
}

int nd_handle_lost_packets(struct nd_exchange *exchange, struct nd_error *err)
{
	exchange->count = losses_of(exchange).packets;
	return 0;
}
