/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts the events in a user-space stream's packets, which only a decoder can do. Packets that
 * come together go to one decoder.
 *
 * Threads: the stream's drain thread, which has a worker run the decoder.
 * Lifetime: no longer than the stream. */
#pragma once

#include "consumerd/engine/loop/loop.h"

struct nd_channel;
struct nd_event_counter;

/* Runs once for each packet that was accepted, in their order, and never within a call below.
 * `events` is a negative errno if the packet did not decode in time. It may end the counter. */
typedef void nd_events_counted(struct nd_event_counter *counter, int64_t events);

struct nd_event_counter {
	struct nd_channel *channel;
	struct nd_loop *loop;
	uint64_t budget;
	nd_events_counted *counted;

	struct cds_list_head packets; /* oldest first */
	struct nd_counting_job *job;  /* has the first of them, if there is one */
	bool one_by_one;	      /* a batch has failed at its start */
	struct nd_timer timer;
};

/* Each packet is answered within `budget` nanoseconds of being added. */
void nd_event_counter_init(struct nd_event_counter *counter, struct nd_channel *channel,
			   struct nd_loop *loop, uint64_t budget, nd_events_counted *counted);

/* Forgets the packets that have had no answer. Safe to repeat. */
void nd_event_counter_end(struct nd_event_counter *counter);

/* Takes `packet`, which is from malloc and holds at least its content. Returns false, and gives no
 * answer, for a channel that has no metadata, such as the kernel's, or if memory is short. */
bool nd_event_counter_add(struct nd_event_counter *counter, void *packet, size_t size);
