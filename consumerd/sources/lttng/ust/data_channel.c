/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/data_channel.h"

#include "common/clock.h"
#include "consumerd/sources/lttng/stream/data_stream.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"
#include "consumerd/sources/lttng/ust/ring_files.h"

#include <errno.h>
#include <lttng/ust-ctl.h>
#include <string.h>

struct data_channel {
	struct nd_channel channel;
	struct lttng_ust_ctl_consumer_channel *handle;
	struct nd_ring_files files;
	struct nd_watch hang_up;
	bool sent;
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

/* The switch timer is left to the drain threads: the library's own thread is not pinned. Its read
 * timer has to be passed on, as that is also what stops writers from signalling. */
static int create_rings(struct data_channel *data, struct nd_error *err)
{
	const struct nd_channel_settings *settings = &data->channel.settings;
	struct lttng_ust_ctl_consumer_channel_attr attributes = {
		.type = LTTNG_UST_ABI_CHAN_PER_CPU,
		.subbuf_size = settings->packet_size,
		.num_subbuf = settings->packet_count,
		.overwrite = settings->overwrite,
		.read_timer_interval = (unsigned)(settings->read_period / ND_MICROSECOND),
		.output = LTTNG_UST_ABI_MMAP,
		.chan_id = settings->stream_class,
		.blocking_timeout = settings->blocking_timeout_us,
	};

	memcpy(attributes.uuid, settings->trace_uuid, ND_UUID_SIZE);
	errno = 0;
	data->handle =
		lttng_ust_ctl_create_channel(&attributes, data->files.fds, (int)data->files.count);
	if (!data->handle)
		return nd_fail(err, -(errno ?: EINVAL), "liblttng-ust-ctl cannot make its rings");
	nd_ring_files_seal(&data->files);
	return 0;
}

static int add_streams(struct data_channel *data, struct nd_error *err)
{
	for (unsigned cpu = 0; cpu < data->files.count; cpu++)
		if (nd_ust_ring_new(&data->rings[cpu], data->handle, &data->channel.settings, cpu,
				    data->files.fds[cpu], err) < 0 ||
		    nd_channel_add_ring(&data->channel, data->rings[cpu], cpu, err) < 0)
			return err->code;
	return 0;
}

int nd_ust_data_channel_new(struct nd_channel **channel, struct nd_channels *channels,
			    const struct nd_command *command, struct nd_chunk *chunk,
			    struct nd_error *err)
{
	static const struct nd_channel_kind kind = {
		.flowed = nd_ust_refresh_metadata_of,
		.deinit = deinit,
	};
	unsigned cpu_count = (unsigned)lttng_ust_ctl_get_nr_stream_per_channel();
	size_t size = sizeof(struct data_channel) + cpu_count * sizeof(struct nd_ring *);

	if (nd_channel_new(channel, size, &kind, channels, command, chunk, err) < 0)
		return err->code;

	struct data_channel *data = data_of(*channel);
	data->hang_up.ready = hung_up;
	nd_ust_find_metadata_of(*channel);
	if (nd_ring_files_init(&data->files, channels->engine, &command->channel, cpu_count, err) <
		    0 ||
	    create_rings(data, err) < 0 || add_streams(data, err) < 0 ||
	    nd_loop_watch(channels->loop, &data->hang_up,
			  lttng_ust_ctl_channel_get_wait_fd(data->handle), 0, err) < 0 ||
	    nd_channel_start(*channel, err) < 0) {
		nd_channel_finish(*channel);
		return err->code;
	}
	return 0;
}

bool nd_ust_data_channel_can_send(struct nd_channel *channel)
{
	return !data_of(channel)->sent;
}

int nd_ust_data_channel_send(struct nd_channel *channel, int socket, struct nd_error *err)
{
	struct data_channel *data = data_of(channel);

	data->sent = true;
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
