/* SPDX-License-Identifier: GPL-2.0-only */
/* An LTTng-UST ring. In discard mode only the consumed position protects a packet, so any number
 * can be held. In overwrite mode the library swaps one packet at a time out of the writers' reach.
 */
#pragma once

#include "consumerd/sources/lttng/stream/ring.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct lttng_ust_ctl_consumer_channel;

/* `file` is the ring's, and is only borrowed for this call. Free every ring before its channel. */
int nd_ust_ring_new(struct nd_ring **ring, struct lttng_ust_ctl_consumer_channel *channel,
		    const struct nd_channel_settings *settings, unsigned cpu, int file,
		    struct nd_error *err);

/* Control's, before the ring has writers. */
int nd_ust_ring_send(struct nd_ring *ring, int socket, struct nd_error *err);
