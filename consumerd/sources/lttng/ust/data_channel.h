/* SPDX-License-Identifier: GPL-2.0-only */
/* A user-space data channel. We allocate its rings, and the session daemon passes them on to
 * programs. No command ends it: it hangs up when all of them have let go. */
#pragma once

#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/stream/ring.h"
#include "consumerd/sources/lttng/wire/protocol.h"

/* Its streams are started. */
int nd_ust_data_channel_new(struct nd_channel **channel, struct nd_channels *channels,
			    struct nd_channel_slot *slot, struct nd_chunk *chunk,
			    struct nd_error *err);

/* One that an earlier engine made. Its streams have yet to resume. */
int nd_ust_data_channel_adopt(struct nd_channel **channel, struct nd_channels *channels,
			      struct nd_channel_slot *slot, struct nd_chunk *chunk,
			      struct nd_error *err);

/* False once it has been sent. */
bool nd_ust_data_channel_can_send(struct nd_channel *channel);

/* Sends the channel and its rings to the session daemon. */
int nd_ust_data_channel_send(struct nd_channel *channel, int socket, struct nd_error *err);

/* Fills in the size of each ring, and how much of it has memory. */
void nd_ust_data_channel_measure(struct nd_channel *channel, struct nd_memory_entry *entries);

/* ust_ring.c: an LTTng-UST ring. In discard mode only the consumed position protects a packet, so
 * any number can be held. In overwrite mode the library swaps one packet at a time out of the
 * writers' reach. */

struct lttng_ust_ctl_consumer_channel;

/* `file` is the ring's, and is only borrowed for this call. Free every ring before its channel. */
int nd_ust_ring_new(struct nd_ring **ring, struct lttng_ust_ctl_consumer_channel *handle,
		    const struct nd_channel *channel, unsigned cpu, int file, struct nd_error *err);

/* The same with a stand-in's handle and file (stand_in.h). `file` becomes the real ring's. */
int nd_ust_ring_adopt(struct nd_ring **ring, struct lttng_ust_ctl_consumer_channel *handle,
		      const struct nd_channel *channel, void *slot, unsigned cpu, int file,
		      struct nd_error *err);

/* On the control thread, before the ring has writers. */
int nd_ust_ring_send(struct nd_ring *ring, int socket, struct nd_error *err);
