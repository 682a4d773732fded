/* SPDX-License-Identifier: GPL-2.0-only */
/* One drain thread's connection to one follower (formats/dat/feed.h). It never waits: events that
 * do not fit in the socket are counted, and reported as a gap once there is room.
 *
 * Threads: any makes it; then only that drain thread touches it. */
#pragma once

#include "consumerd/formats/dat/page.h"
#include "consumerd/formats/sidecar/loss.h"

#include <urcu/list.h>

struct nd_pending_gap {
	unsigned cpu;
	bool any;
	uint64_t begin, end, lost, missed;
};

struct nd_outlet {
	struct cds_list_head link;
	int socket;
	unsigned sender;
	uint64_t period;
	size_t page_size;
	int limit; /* of the bytes in the socket; the rest is kept for the final messages */
	bool disconnected;
	size_t stream_count;
	struct nd_pending_gap gaps[]; /* by stream */
};

/* Duplicates `socket`. NULL on failure. */
struct nd_outlet *nd_outlet_new(int socket, unsigned sender, size_t stream_count, size_t page_size);
void nd_outlet_free(struct nd_outlet *outlet);

/* `loss->count.events` is 0 for a loss that has been counted with an earlier one, and UINT64_MAX
 * for one that nothing counts. */
void nd_outlet_note_loss(struct nd_outlet *outlet, size_t stream, unsigned cpu,
			 const struct nd_loss *loss);

void nd_outlet_send_pages(struct nd_outlet *outlet, size_t stream, unsigned cpu,
			  const uint8_t *pages, size_t count);
void nd_outlet_send_watermark(struct nd_outlet *outlet, uint64_t time);
void nd_outlet_send_end(struct nd_outlet *outlet);
