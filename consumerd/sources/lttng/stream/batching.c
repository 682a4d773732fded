/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/batching.h"

#include "common/clock.h"
#include "common/units.h"
#include "consumerd/engine/stream.h"

#define MAX_BYTES (4 * ND_MIB)
#define MAX_DELAY (20 * ND_MILLISECOND)
#define SUSPEND_TIME (100 * ND_MILLISECOND)

void nd_batching_init(struct nd_batching *batching, uint64_t packet_size, unsigned depth)
{
	*batching = (struct nd_batching){
		.size = (unsigned)MIN(nd_low_occupancy_count(depth), MAX_BYTES / packet_size),
	};
}

void nd_batching_note_trouble(struct nd_batching *batching, uint64_t now)
{
	batching->suspended_until = now + SUSPEND_TIME;
}

static void note_arrivals(struct nd_batching *batching, uint64_t closed, uint64_t now)
{
	uint64_t count = closed - batching->closed;

	if (count == 0)
		return;
	batching->interval = (now - batching->closed_at) / count;
	batching->closed = closed;
	batching->closed_at = now;

	/* Each packet wakes the thread, so it was late. */
	if (count > batching->size / 2)
		nd_batching_note_trouble(batching, now);
}

uint64_t nd_batching_delay(struct nd_batching *batching, uint64_t next, uint64_t closed,
			   uint64_t now)
{
	note_arrivals(batching, closed, now);
	if (next < batching->end)
		return 0;

	uint64_t deadline = batching->deadline ?: now + MAX_DELAY;
	if (closed - next < batching->size && now >= batching->suspended_until && now < deadline &&
	    batching->closed_at + batching->interval < deadline) {
		batching->deadline = deadline;
		return deadline - now;
	}
	batching->deadline = 0;
	batching->end = closed;
	return 0;
}
