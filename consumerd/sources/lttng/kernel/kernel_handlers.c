/* SPDX-License-Identifier: GPL-2.0-only */
/* Commands that only the kernel consumer gets. The module allocates the rings, and the session
 * daemon passes their descriptors one by one, also later as CPUs come online. */
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/control/handlers.h"
#include "consumerd/sources/lttng/kernel/kernel.h"

int nd_handle_kernel_channel(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_channel *channel;
	struct nd_chunk *chunk;

	if (nd_exchange_find_chunk(exchange, &chunk, err) < 0 ||
	    nd_channel_new(&channel, sizeof(*channel), NULL, &exchange->connection->channels,
			   &exchange->command, chunk, err) < 0)
		return nd_wrap(err, "channel %s", exchange->command.channel.name);
	return 0;
}

static int add_stream(struct nd_channel *channel, int fd, unsigned cpu, struct nd_error *err)
{
	struct nd_metadata_feed *feed;
	struct nd_ring *ring;

	if (channel->settings.is_metadata)
		return nd_kernel_metadata_new(&feed, fd, err)
			       ?: nd_channel_add_metadata(channel, feed, err);
	return nd_kernel_ring_new(&ring, fd, channel->settings.spliced, err)
		       ?: nd_channel_add_ring(channel, ring, cpu, err);
}

int nd_handle_kernel_stream(struct nd_exchange *exchange, struct nd_error *err)
{
	int fd = nd_exchange_receive_fd(exchange, err);

	if (fd >= 0 && add_stream(exchange->channel, fd, exchange->command.cpu, err) == 0 &&
	    nd_channel_start(exchange->channel, err) == 0)
		return exchange->channel->published ? nd_channel_publish(exchange->channel, err)
						    : 0;
	exchange->channel->settings.stream_count = 0; /* the rest will not come */
	return err->code;
}

int nd_handle_streams_sent(struct nd_exchange *exchange, struct nd_error *err)
{
	return nd_channel_publish(exchange->channel, err);
}
