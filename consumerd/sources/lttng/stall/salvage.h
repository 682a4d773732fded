/* SPDX-License-Identifier: GPL-2.0-only */
/* The copies that stand in for a ring's unfinished packets. Each keeps the events before its hole
 * if they decode. If not, it is an empty packet, with all the bytes in its padding.
 *
 * Threads: the ring's drain thread, which has a worker do the decoding. */
#pragma once

#include "consumerd/sources/lttng/stall/repair_ops.h"
#include "consumerd/sources/lttng/stream/lttng_stream.h"

struct nd_salvage {
	struct cds_list_head link;
	struct nd_unfinished original;
	struct nd_packet_copy copy; /* once it is ready, `whole` is what it keeps */
	bool replaces_original;	    /* the ring has been repaired */
	struct nd_error rejection;  /* code 0 unless it had events that it could not keep */

	struct nd_salvage_job *job; /* NULL once it is ready */
	uint64_t deadline;
};

struct nd_salvages {
	struct nd_lttng_stream *stream;
	struct nd_ring *ring;
	struct nd_timer *notify;  /* set to expire when one becomes ready */
	struct cds_list_head all; /* oldest packet first */
};

/* The first at `position` or after, or NULL. */
struct nd_salvage *nd_salvages_next(struct nd_salvages *salvages, uint64_t position);

/* Begins one, unless there is one of the packet as it is now. Returns 0, -ENOMEM, or -EAGAIN if the
 * packet has changed. */
int nd_salvages_get(struct nd_salvages *salvages, const struct nd_unfinished *packet,
		    struct nd_salvage **salvage);

void nd_salvages_forget_before(struct nd_salvages *salvages, uint64_t position);

/* Gives up on a decoding that takes too long. */
bool nd_salvage_is_ready(struct nd_salvage *salvage, uint64_t now);

/* The header that makes a packet of what it keeps. */
struct nd_packet_header nd_salvage_header(const struct nd_salvage *salvage);

/* Fills in a packet that follows one that ended at `time`, with a copy that is the caller's. */
int nd_salvage_make_packet(struct nd_salvage *salvage, uint64_t time, uint64_t discarded,
			   struct nd_packet *packet, struct nd_error *err);
