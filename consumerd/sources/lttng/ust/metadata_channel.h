/* SPDX-License-Identifier: GPL-2.0-only */
/* A user-space trace's metadata channel. It has no ring: its packets are made from the cache. */
#pragma once

#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/ust/metadata_cache.h"

int nd_ust_metadata_channel_new(struct nd_channel **channel, struct nd_channels *channels,
				struct nd_channel_slot *slot, struct nd_chunk *chunk,
				struct nd_error *err);

/* Starts its stream. From here on, the session daemon answers requests for it. */
int nd_ust_metadata_channel_set_up(struct nd_channel *channel, struct nd_error *err);

/* The rest of that, for a stream that has resumed. */
void nd_ust_metadata_channel_begin_requests(struct nd_channel *channel);

struct nd_metadata_cache *nd_ust_metadata_channel_cache(struct nd_channel *channel);

bool nd_ust_metadata_channel_takes_requests(const struct nd_channel *channel);

/* Waits until the cache has all the text there is. */
int nd_ust_metadata_channel_refresh(struct nd_channel *channel, struct nd_error *err);

/* For one that takes requests. Returns at once, and posts `waiter` when the cache has it all. */
void nd_ust_metadata_channel_refresh_for(struct nd_channel *channel, struct nd_waiter *waiter);

/* Has the metadata of a data channel's trace brought up to date soon. */
void nd_ust_refresh_metadata_of(struct nd_channel *data);

/* Gives a new data channel its `metadata`, if that has been set up. If not, setting it up will. */
void nd_ust_find_metadata_of(struct nd_channel *data);
