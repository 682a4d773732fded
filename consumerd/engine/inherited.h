/* SPDX-License-Identifier: GPL-2.0-only */
/* Packets that outlive their engine. Each one in a reserve has a *record*, by which the next engine
 * finds it. That engine maps the earlier reserve beside its own until the last of them is gone. */
#pragma once

#include "consumerd/engine/packet.h"
#include "consumerd/engine/state/state.h"

struct nd_engine;

struct nd_packet_record {
	_Atomic uint64_t owner; /* of its stream; 0 unless the packet is whole, and still wanted */
	uint64_t position, size;
	struct nd_packet_facts facts;

	/* Only for history. */
	uint64_t kept_at; /* 0 for a parked packet */
	uint64_t loss_begin, loss_end;
	uint64_t lost_events;
	uint32_t lost_packets, cause;
};

static inline struct nd_packet_record *nd_packet_record(const struct nd_reserve *reserve,
							nd_chain chain)
{
	return nd_reserve_file_record(&reserve->file, chain);
}

/* Has the keeper hold this engine's reserves. */
void nd_reserves_keep(struct nd_engine *engine, struct nd_state *state);

/* The packets in the reserves that a keeper held, during adoption. All zero is empty.
 *
 * Threads: that of `loop`, which must run until the packets are released. */
struct nd_inheritance {
	struct nd_packet **packets; /* by owner, then oldest first; NULL once taken */
	uint64_t *owners;
	size_t count;
};

/* After a failure the process must end. Deinit leaves the packets that nobody took where they are,
 * as they may be another keeper's. */
int nd_inheritance_load(struct nd_inheritance *inheritance, struct nd_state *state,
			struct nd_loop *loop, struct nd_error *err);
void nd_inheritance_deinit(struct nd_inheritance *inheritance);

/* Adds one stream's packets to a list, by their `link`. */
void nd_inheritance_take(struct nd_inheritance *inheritance, uint64_t owner,
			 struct cds_list_head *packets);

/* The rest are for the thread that has the packet. */

const struct nd_packet_record *nd_inherited_record(const struct nd_packet *packet);
const uint8_t *nd_inherited_run(const struct nd_packet *packet, size_t offset, size_t *size);

/* Frees the packet and its memory. No later engine finds it. */
void nd_inherited_release(struct nd_packet *packet);
