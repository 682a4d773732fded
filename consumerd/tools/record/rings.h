/* SPDX-License-Identifier: GPL-2.0-only */
/* How large a recording's ring buffers are. LTTng makes one for every possible CPU. */
#pragma once

#include "common/error.h"

#include <stdint.h>

enum {
	ND_MIN_SUBBUFS = 2
};

struct nd_rings {
	uint64_t subbuf_size;
	uint64_t subbuf_count;
};

/* What the rings have to fit into. */
struct nd_ring_room {
	unsigned cpus;
	uint64_t memory; /* the machine's, or the cgroup's limit if that is lower */
};

struct nd_ring_room nd_ring_room_measure(void);

/* Fills in the members of `rings` that are 0. Fails if the rings cannot fit. */
int nd_rings_choose(struct nd_rings *rings, const struct nd_ring_room *room, struct nd_error *err);
