/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds out how many events were in the packets that a sink gave up. The packets stay where they
 * are meanwhile, and are copied for the decoder a few at a time.
 *
 * Threads: the stream's drain thread. */
#pragma once

#include "consumerd/sources/lttng/stall/event_counter.h"
#include "consumerd/sources/lttng/stream/ring_reader.h"

struct nd_given_up {
	struct nd_ring_reader *reader;
	struct nd_event_counter counter;
	struct cds_list_head waiting, decoding; /* packets, oldest first */
	struct nd_timer retry;
	uint64_t deadline; /* after which those that still wait are not decoded */
};

void nd_given_up_init(struct nd_given_up *given_up, struct nd_ring_reader *reader,
		      struct nd_channel *channel);

/* For nd_source_ops.count_events. */
void nd_given_up_add(struct nd_given_up *given_up, struct nd_packet *packet);

void nd_given_up_end(struct nd_given_up *given_up);
