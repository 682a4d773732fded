/* SPDX-License-Identifier: GPL-2.0-only */
/* Points a channel's streams at its chunk. Control makes every sink first, so that a command either
 * reaches all the streams or fails without changing any. */
#pragma once

#include "consumerd/sources/lttng/control/channel.h"

/* Sets `prepared` in each stream that has not started. */
int nd_channel_prepare_start(struct nd_channel *channel, struct nd_error *err);

/* A stream that already writes to the channel's chunk goes to none: that is how a stopped session
 * is rotated or destroyed. */
int nd_channel_rotate(struct nd_channel *channel, struct nd_error *err);

/* Streams still assigned to this closed chunk are rotated to no chunk. */
int nd_channel_leave(struct nd_channel *channel, const struct nd_chunk *chunk,
		     struct nd_error *err);

/* Shows viewers the streams of a live session that have started. */
int nd_channel_publish(struct nd_channel *channel, struct nd_error *err);

/* All nodes copy at once. Returns when the files are whole, or have failed. */
int nd_channel_snapshot(struct nd_channel *channel, const struct nd_snapshot_request *request,
			struct nd_window *window, struct nd_error *err);
