/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/metadata_channel.h"

#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/ust/requester.h"

#include <errno.h>

struct metadata_channel {
	struct nd_channel channel;
	struct nd_metadata_cache *cache;
	struct nd_timer switch_timer;
};

static struct metadata_channel *metadata_of(struct nd_channel *channel)
{
	return ND_CONTAINER_OF(channel, struct metadata_channel, channel);
}

bool nd_ust_metadata_channel_takes_requests(const struct nd_channel *channel)
{
	return channel->running_count > 0 && !channel->closed && channel->channels->requester;
}

void nd_ust_metadata_channel_refresh_for(struct nd_channel *channel, struct nd_waiter *waiter)
{
	nd_requester_refresh_soon(channel->channels->requester, metadata_of(channel)->cache,
				  waiter);
}

static void refresh_soon(struct nd_channel *channel)
{
	if (nd_ust_metadata_channel_takes_requests(channel))
		nd_ust_metadata_channel_refresh_for(channel, NULL);
}

static void schedule_refresh(struct nd_channel *channel)
{
	if (channel->settings.switch_period > 0)
		nd_loop_set_tick(channel->channels->loop, &metadata_of(channel)->switch_timer,
				 channel->settings.switch_period);
}

static void refresh_periodically(struct nd_timer *timer)
{
	struct nd_channel *channel =
		&ND_CONTAINER_OF(timer, struct metadata_channel, switch_timer)->channel;

	refresh_soon(channel);
	schedule_refresh(channel);
}

static void deinit(struct nd_channel *channel)
{
	nd_loop_cancel_timer(channel->channels->loop, &metadata_of(channel)->switch_timer);
	nd_metadata_cache_unref(metadata_of(channel)->cache);
}

int nd_ust_metadata_channel_new(struct nd_channel **channel, struct nd_channels *channels,
				struct nd_channel_slot *slot, struct nd_chunk *chunk,
				struct nd_error *err)
{
	static const struct nd_channel_kind kind = {.deinit = deinit};

	if (nd_channel_new(channel, sizeof(struct metadata_channel), &kind, channels, slot, chunk,
			   err) < 0)
		return err->code;

	const struct nd_channel_settings *settings = &(*channel)->settings;
	const struct nd_metadata_source source = {slot->session, settings->registry, slot->key,
						  settings->application_uid};
	struct metadata_channel *metadata = metadata_of(*channel);
	metadata->switch_timer.expire = refresh_periodically;
	if (nd_metadata_cache_new(&metadata->cache, &source, settings, nd_slot_as_parent(slot),
				  err) < 0 ||
	    nd_channel_add_metadata(*channel, nd_metadata_cache_take_feed(metadata->cache), err) <
		    0) {
		if (!nd_channel_is_adopted(*channel))
			nd_channel_finish(*channel);
		return err->code;
	}
	return 0;
}

static void share_cache(struct nd_channel *channel, struct nd_channel *data)
{
	if (!data->settings.is_metadata && !data->metadata && nd_channel_describes(channel, data) &&
	    nd_ust_metadata_channel_takes_requests(channel))
		data->metadata = nd_metadata_cache_ref(metadata_of(channel)->cache);
}

void nd_ust_find_metadata_of(struct nd_channel *data)
{
	for (struct nd_channel *channel = NULL;
	     (channel = nd_channel_next_metadata(data, channel));)
		share_cache(channel, data);
}

void nd_ust_metadata_channel_begin_requests(struct nd_channel *channel)
{
	struct nd_channel *data;

	cds_list_for_each_entry(data, &channel->channels->all, link)
		share_cache(channel, data);

	/* There may be no stream class yet, which crashes a live viewer. It gets its metadata with
	 * the first packet. */
	if (channel->settings.monitored && !channel->settings.live)
		refresh_soon(channel);
	if (channel->settings.monitored)
		schedule_refresh(channel);
}

int nd_ust_metadata_channel_set_up(struct nd_channel *channel, struct nd_error *err)
{
	if (nd_channel_start(channel, err) < 0)
		return err->code;
	nd_ust_metadata_channel_begin_requests(channel);
	return nd_channel_publish(channel, err);
}

struct nd_metadata_cache *nd_ust_metadata_channel_cache(struct nd_channel *channel)
{
	return metadata_of(channel)->cache;
}

int nd_ust_metadata_channel_refresh(struct nd_channel *channel, struct nd_error *err)
{
	if (!nd_ust_metadata_channel_takes_requests(channel))
		return nd_reject(err, -EINVAL, "it has not been set up");
	return nd_requester_refresh_now(channel->channels->requester, metadata_of(channel)->cache,
					err);
}

void nd_ust_refresh_metadata_of(struct nd_channel *data)
{
	for (struct nd_channel *channel = NULL;
	     (channel = nd_channel_next_metadata(data, channel));)
		refresh_soon(channel);
}
