/* SPDX-License-Identifier: GPL-2.0-only */
/* When a stream waits for more packets before it takes any. One write of several packets costs
 * little more than a write of one, but waiting uses up room in the ring. So a stream waits only
 * while its packets come quickly and evenly, and both its thread and its sink keep up. */
#pragma once

#include <stdint.h>

/* Positions are counted in packets. */
struct nd_batching {
	unsigned size; /* of a whole batch */
	uint64_t end;  /* the packets before this are let through */
	uint64_t closed, closed_at, interval;
	uint64_t deadline;	  /* of the batch that is filling, or 0 */
	uint64_t suspended_until; /* after the last sign of overload */
};

/* `depth` is the packets that the stream can hold. */
void nd_batching_init(struct nd_batching *batching, uint64_t packet_size, unsigned depth);

/* `next` is the first packet that is not taken, and `closed` the first that is still open. Returns
 * how long `next` may still wait for more packets; 0 to take it. */
uint64_t nd_batching_delay(struct nd_batching *batching, uint64_t next, uint64_t closed,
			   uint64_t now);

/* The ring has been short of room. */
void nd_batching_note_trouble(struct nd_batching *batching, uint64_t now);
