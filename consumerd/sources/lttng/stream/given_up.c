/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/given_up.h"

#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define TIME_BUDGET (2 * ND_SECOND)
#define LARGEST_PACKET (64 * ND_MIB)

/* A disk's streams all give up at once, and memory may be short, so they take turns. */
#define MAX_COPIED (8 * ND_MIB)
#define RETRY_PERIOD (10 * ND_MILLISECOND)
static _Atomic size_t copied;

static struct nd_packet *first_of(struct cds_list_head *packets)
{
	return ND_FIRST(packets, struct nd_packet, link);
}

/* The reader has already counted one lost event for a packet that is not empty. */
static void finish(struct nd_given_up *given_up, struct nd_packet *packet, int64_t events)
{
	cds_list_del(&packet->link);
	if (events > 0)
		given_up->reader->uncounted_losses += (uint64_t)events - 1;
	nd_packet_counted(packet, events);
}

static bool start_decoding(struct nd_given_up *given_up, const struct nd_packet *packet)
{
	uint8_t *copy = packet->size <= LARGEST_PACKET ? malloc(packet->size) : NULL;

	if (!copy)
		return false;
	for (size_t offset = 0, size; offset < packet->size; offset += size) {
		const uint8_t *run = nd_packet_run(packet, offset, &size);

		memcpy(copy + offset, run, size);
	}
	return nd_event_counter_add(&given_up->counter, copy, packet->size);
}

static void feed_counter(struct nd_given_up *given_up)
{
	bool in_time = nd_loop_now(given_up->counter.loop) < given_up->deadline;
	struct nd_packet *packet;

	while ((packet = first_of(&given_up->waiting))) {
		if (packet->empty) {
			finish(given_up, packet, 0);
		} else if (in_time && copied >= MAX_COPIED) {
			nd_loop_set_timer(given_up->counter.loop, &given_up->retry, RETRY_PERIOD);
			return;
		} else if (in_time && start_decoding(given_up, packet)) {
			cds_list_del(&packet->link);
			cds_list_add_tail(&packet->link, &given_up->decoding);
			copied += packet->size;
		} else {
			finish(given_up, packet, -ETIMEDOUT);
		}
	}
}

static void retry(struct nd_timer *timer)
{
	feed_counter(ND_CONTAINER_OF(timer, struct nd_given_up, retry));
}

static void counted(struct nd_event_counter *counter, int64_t events)
{
	struct nd_given_up *given_up = ND_CONTAINER_OF(counter, struct nd_given_up, counter);
	struct nd_packet *packet = first_of(&given_up->decoding);

	copied -= packet->size;
	finish(given_up, packet, events);
	feed_counter(given_up);
}

void nd_given_up_init(struct nd_given_up *given_up, struct nd_ring_reader *reader,
		      struct nd_channel *channel)
{
	*given_up = (struct nd_given_up){
		.reader = reader,
		.retry.expire = retry,
		.waiting = CDS_LIST_HEAD_INIT(given_up->waiting),
		.decoding = CDS_LIST_HEAD_INIT(given_up->decoding),
	};
	nd_event_counter_init(&given_up->counter, channel, reader->losses.stream->loop, TIME_BUDGET,
			      counted);
}

void nd_given_up_add(struct nd_given_up *given_up, struct nd_packet *packet)
{
	uint64_t now = nd_loop_now(given_up->counter.loop);

	/* A ring that lends one packet at a time gives them up one by one, on a single budget. */
	if (!given_up->deadline || now >= given_up->deadline + ND_GIVE_UP_TIMEOUT - TIME_BUDGET)
		given_up->deadline = now + TIME_BUDGET;
	cds_list_add_tail(&packet->link, &given_up->waiting);
	feed_counter(given_up);
}

void nd_given_up_end(struct nd_given_up *given_up)
{
	nd_loop_cancel_timer(given_up->counter.loop, &given_up->retry);
	nd_event_counter_end(&given_up->counter);
}
