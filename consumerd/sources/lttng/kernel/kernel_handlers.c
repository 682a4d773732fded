/* SPDX-License-Identifier: GPL-2.0-only */
/* Commands that only the kernel consumer gets. The module allocates the rings, and the session
 * daemon passes their descriptors one by one, also later as CPUs come online. */
#include "consumerd/sources/lttng/control/channel.h"

#include "common/log.h"
#include "consumerd/sources/lttng/control/handlers.h"
#include "consumerd/sources/lttng/kernel/kernel.h"
#include <errno.h>
#include <unistd.h>

int nd_handle_kernel_channel(struct nd_exchange *exchange, struct nd_error *err)
{
	struct nd_channel *channel;
	struct nd_chunk *chunk;

	if (nd_exchange_find_chunk(exchange, &chunk, err) < 0 ||
	    nd_channel_new(&channel, sizeof(*channel), NULL, &exchange->connection->channels,
			   nd_channel_slot_new(&exchange->connection->channels, &exchange->command),
			   chunk, err) < 0)
		return nd_wrap(err, "channel %s", exchange->command.channel.name);
	return 0;
}

static int add_stream(struct nd_channel *channel, int fd, struct nd_kernel_slot *slot,
		      struct nd_error *err)
{
	struct nd_metadata_feed *feed;
	struct nd_ring *ring;

	channel->last_added_by = nd_slot_command(slot);
	if (channel->settings.is_metadata)
		return nd_kernel_metadata_new(&feed, fd, slot, err)
			       ?: nd_channel_add_metadata(channel, feed, err);
	return nd_kernel_ring_new(&ring, fd, slot, channel->settings.spliced, err)
		       ?: nd_channel_add_ring(channel, ring, slot->cpu, err);
}

/* Takes `fd`. */
static int add_new_stream(struct nd_channel *channel, int fd, unsigned cpu, struct nd_error *err)
{
	const bool was_added = channel->channels->command_is_repeat &&
			       channel->last_added_by == nd_state_command(channel->channels->state);
	struct nd_kernel_slot *slot =
		was_added ? NULL : nd_slot_new(nd_slot_as_parent(channel->slot), sizeof(*slot));

	if (!slot) {
		close(fd);
		return was_added ? 0 : nd_fail(err, -ENOMEM, "making a stream");
	}
	*slot = (struct nd_kernel_slot){cpu, ND_KERNEL_HOLDS_NONE};
	nd_slot_keep_fds(slot, &(struct nd_passed_fds){.count = 1, .fds = {fd}});
	nd_slot_publish(slot, ND_SLOT_RING);
	return add_stream(channel, fd, slot, err);
}

int nd_kernel_channel_adopt(struct nd_channel **channel, struct nd_channels *channels,
			    struct nd_channel_slot *slot, struct nd_chunk *chunk,
			    struct nd_error *err)
{
	if (nd_channel_new(channel, sizeof(**channel), NULL, channels, slot, chunk, err) < 0)
		return err->code;
	for (void *ring = NULL;
	     (ring = nd_slot_next(nd_slot_as_parent(slot), ND_SLOT_RING, ring));) {
		const struct nd_passed_fds stream = nd_slot_take_fds(ring);

		/* A channel that the module has disabled refuses everything. The others go on. */
		if (stream.count > 0 && add_stream(*channel, stream.fds[0], ring, err) < 0)
			nd_log_error("channel %s: a ring is lost: %s", slot->strings, err->text);
	}
	return 0;
}

int nd_handle_kernel_stream(struct nd_exchange *exchange, struct nd_error *err)
{
	int fd = nd_exchange_receive_fd(exchange, err);

	if (fd >= 0 && add_new_stream(exchange->channel, fd, exchange->command.cpu, err) == 0 &&
	    nd_channel_start(exchange->channel, err) == 0)
		return exchange->channel->slot->is_published
			       ? nd_channel_publish(exchange->channel, err)
			       : 0;
	exchange->channel->slot->settings.stream_count = 0;
	exchange->channel->settings.stream_count = 0; /* the rest will not come */
	return err->code;
}

int nd_handle_streams_sent(struct nd_exchange *exchange, struct nd_error *err)
{
	return nd_channel_publish(exchange->channel, err);
}
