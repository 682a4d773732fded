/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/data_channel.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/sources/lttng/stream/data_stream.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"
#include "consumerd/sources/lttng/ust/ring_files.h"
#include "consumerd/sources/lttng/ust/stand_in.h"

#include <errno.h>
#include <lttng/ust-ctl.h>
#include <string.h>
#include <sys/stat.h>

struct data_channel {
	struct nd_channel channel;
	struct lttng_ust_ctl_consumer_channel *handle;
	struct nd_ring_files files;
	struct nd_watch hang_up;
	struct nd_ust_shape_entry entry;
	struct nd_ring *rings[]; /* by CPU; its streams own them */
};

static struct data_channel *data_of(struct nd_channel *channel)
{
	return ND_CONTAINER_OF(channel, struct data_channel, channel);
}

static void deinit(struct nd_channel *channel)
{
	struct data_channel *data = data_of(channel);

	nd_loop_cancel_watch(channel->channels->loop, &data->hang_up);
	nd_ust_shapes_remove(&data->entry);
	if (data->handle)
		lttng_ust_ctl_destroy_channel(data->handle);
	nd_ring_files_deinit(&data->files);
	nd_metadata_cache_unref(channel->metadata);
}

static void hung_up(struct nd_watch *watch, uint32_t events)
{
	struct data_channel *data = ND_CONTAINER_OF(watch, struct data_channel, hang_up);

	nd_loop_cancel_watch(data->channel.channels->loop, watch);
	nd_channel_tell_streams(&data->channel, nd_data_stream_expect_end);
	nd_channel_close(&data->channel);
}

static int create_rings(struct data_channel *data, unsigned count, struct nd_error *err)
{
	struct nd_channel *channel = &data->channel;

	if (nd_ring_files_init(&data->files, channel->channels->engine, &channel->settings, count,
			       channel->channels->command_is_repeat, err) < 0 ||
	    nd_ust_create_channel(&data->handle, &data->entry.shape, channel->settings.on_demand,
				  data->files.fds, err) < 0)
		return err->code;
	nd_ring_files_seal(&data->files);
	channel->slot->has_loan = data->files.loan.claim;
	nd_slot_keep_fds(
		channel->slot,
		&(struct nd_passed_fds){.count = 1,
					.fds = {lttng_ust_ctl_channel_get_wait_fd(data->handle)}});
	for (unsigned cpu = 0; cpu < count; cpu++)
		if (nd_ust_ring_new(&data->rings[cpu], data->handle, channel, cpu,
				    data->files.fds[cpu], err) < 0 ||
		    nd_channel_add_ring(channel, data->rings[cpu], cpu, err) < 0)
			return err->code;
	return 0;
}

static int adopt_rings(struct data_channel *data, unsigned count, struct nd_error *err)
{
	struct nd_channel *channel = &data->channel;
	ND_CLEANUP(nd_passed_fds_close) struct nd_passed_fds pipe = nd_slot_take_fds(channel->slot);
	void *slot = NULL;
	int *fds;

	if (pipe.count == 0)
		return nd_reject(err, -EBADF, "the keeper does not have its pipe");
	if (nd_ust_stand_in_take(&data->handle, &data->entry.shape, &fds, err) < 0 ||
	    nd_ring_files_adopt(&data->files, channel->channels->engine, &channel->settings, fds,
				count, channel->slot->has_loan, err) < 0 ||
	    nd_ust_replace_pipe(pipe.fds[0], lttng_ust_ctl_channel_get_wait_fd(data->handle),
				lttng_ust_ctl_channel_get_wakeup_fd(data->handle), err) < 0)
		return err->code;
	if (!nd_ust_data_channel_can_send(channel))
		lttng_ust_ctl_channel_close_wakeup_fd(data->handle);
	for (unsigned cpu = 0; cpu < count; cpu++) {
		slot = nd_slot_next(nd_slot_as_parent(channel->slot), ND_SLOT_RING, slot);
		if (!slot)
			return nd_reject(err, -ENOENT, "it has no ring for CPU %u", cpu);
		if (nd_ust_ring_adopt(&data->rings[cpu], data->handle, channel, slot, cpu, fds[cpu],
				      err) < 0 ||
		    nd_channel_add_ring(channel, data->rings[cpu], cpu, err) < 0)
			return err->code;
	}
	return 0;
}

/* `channel` is NULL unless it has to be finished. */
static int make(struct nd_channel **channel, struct nd_channels *channels,
		struct nd_channel_slot *slot, struct nd_chunk *chunk,
		typeof(create_rings) *add_rings, struct nd_error *err)
{
	static const struct nd_channel_kind kind = {
		.flowed = nd_ust_refresh_metadata_of,
		.deinit = deinit,
	};
	unsigned cpu_count = nd_ust_ring_count(slot && slot->settings.per_channel);
	size_t size = sizeof(struct data_channel) + cpu_count * sizeof(struct nd_ring *);

	*channel = NULL;
	if (nd_channel_new(channel, size, &kind, channels, slot, chunk, err) < 0)
		return err->code;

	struct data_channel *data = data_of(*channel);
	data->hang_up.ready = hung_up;
	data->entry.shape = nd_ust_shape_of(&(*channel)->settings);
	nd_ust_shapes_add(&data->entry);
	nd_ust_find_metadata_of(*channel);
	if (add_rings(data, cpu_count, err) < 0)
		return err->code;
	return nd_loop_watch(channels->loop, &data->hang_up,
			     lttng_ust_ctl_channel_get_wait_fd(data->handle), 0, err);
}

int nd_ust_data_channel_new(struct nd_channel **channel, struct nd_channels *channels,
			    struct nd_channel_slot *slot, struct nd_chunk *chunk,
			    struct nd_error *err)
{
	if (make(channel, channels, slot, chunk, create_rings, err) == 0 &&
	    nd_channel_start(*channel, err) == 0)
		return 0;
	if (*channel)
		nd_channel_finish(*channel);
	return err->code;
}

int nd_ust_data_channel_adopt(struct nd_channel **channel, struct nd_channels *channels,
			      struct nd_channel_slot *slot, struct nd_chunk *chunk,
			      struct nd_error *err)
{
	return make(channel, channels, slot, chunk, adopt_rings, err) < 0
		       ? nd_wrap(err, "channel %s", slot->strings)
		       : 0;
}

bool nd_ust_data_channel_can_send(struct nd_channel *channel)
{
	return !channel->slot->sent_by ||
	       channel->slot->sent_by == nd_state_command(channel->channels->state);
}

int nd_ust_data_channel_send(struct nd_channel *channel, int socket, struct nd_error *err)
{
	struct data_channel *data = data_of(channel);

	channel->slot->sent_by = nd_state_command(channel->channels->state);
	int r = lttng_ust_ctl_send_channel_to_sessiond(socket, data->handle);
	lttng_ust_ctl_channel_close_wakeup_fd(data->handle); /* or it could never hang up */
	if (r < 0)
		return nd_fail(err, -EPIPE, "sending the channel");

	for (unsigned cpu = 0; cpu < data->files.count; cpu++)
		if (nd_ust_ring_send(data->rings[cpu], socket, err) < 0)
			return err->code;
	if (lttng_ust_ctl_send_stream_to_sessiond(socket, NULL) < 0)
		return nd_fail(err, -EPIPE, "ending the list of rings");
	return 0;
}

void nd_ust_data_channel_measure(struct nd_channel *channel, struct nd_memory_entry *entries)
{
	const struct nd_ring_files *files = &data_of(channel)->files;
	struct stat status;

	for (unsigned cpu = 0; cpu < channel->stream_count; cpu++)
		if (fstat(files->fds[cpu], &status) == 0) {
			entries[cpu].size = nd_packet_padded_size((size_t)status.st_size);
			entries[cpu].resident =
				MIN((uint64_t)status.st_blocks * S_BLKSIZE, entries[cpu].size);
		}
}
