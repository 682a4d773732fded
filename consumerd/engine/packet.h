/* SPDX-License-Identifier: GPL-2.0-only */
/* A run of bytes on its way from a source to a sink. The bytes stay where the source has them until
 * the sink is done, unless the stream parks the packet in the reserve. That can happen under a
 * write, whose bytes may then change: unless they are untouched when it ends, the sink must make
 * that write again. */
#pragma once

#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/engine/reserve/reserve.h"
#include "consumerd/formats/ctf/packet_facts.h"
#include "consumerd/formats/sidecar/loss.h"

struct nd_packet {
	/* Filled in by the source. */
	const uint8_t *data; /* on a page boundary; NULL once parked */
	size_t size;	     /* whole pages */
	struct nd_packet_facts facts;
	bool restarts; /* replaces all that the sink has stored */
	bool empty;    /* it has no events */
	bool repeat;   /* an earlier engine has stored or parked it */
	bool lent;     /* it arrives parked, in a chain that the source still owns */
	/* A collector passes a large packet on in parts. These are the bytes in its other parts. */
	uint64_t before, after;
	uint64_t position; /* rises along its stream */
	void *origin;	   /* for the source's own use */
	void *copy;	   /* if `data` is from malloc; the stream frees it after the last write */

	/* The stream's. */
	struct nd_stream *stream;
	struct cds_list_head order;
	nd_chain parked; /* the chain with its bytes, or ND_NO_CHAIN */
	struct nd_inherited_reserve
		*inherited; /* has that chain; NULL if the stream's own reserve does */
	nd_chain own_page;  /* where this structure is, if in the reserve */
	uint64_t taken_at;
	uint64_t backlog; /* the stream's, when this was taken */
	/* The source has room to spare, so it does not need this packet's slot back soon. */
	bool low_occupancy;
	bool copy_refused; /* its sink needs stable bytes, and it could not be parked */
	bool done, stored;
	enum nd_cause cause; /* of its being dropped */

	/* The sink's, while it has the packet. */
	struct nd_sink *sink;
	struct cds_list_head link;
	bool pinned; /* it must not be parked */

	/* For a sink that reads on another thread: `data`, until the packet is parked. */
	const uint8_t *_Atomic shared;
};

static inline bool nd_packet_is_parked(const struct nd_packet *packet)
{
	return packet->parked != ND_NO_CHAIN;
}

/* The contiguous bytes at `offset`. Sets `size` to their number. */
const uint8_t *nd_packet_run(const struct nd_packet *packet, size_t offset, size_t *size);

/* For a sink that is going to read the packet over time: parks it now. False if the reserve has no
 * room, if its source forbids that, or if an older packet of its stream is still in its source. */
bool nd_packet_park(struct nd_packet *packet);

/* Any thread. Copies bytes of a packet that is `shared`. False if it has been parked, even during
 * the copy. Only from then on may that thread call nd_packet_run. */
bool nd_packet_read_shared(struct nd_packet *packet, void *to, size_t offset, size_t size);

/* True if its sink needs stable bytes, and the stream is about to park it for that. */
bool nd_packet_awaits_copy(const struct nd_packet *packet);

/* True if a parked packet's bytes, and later packets', are still unchanged in the source. */
bool nd_packet_is_untouched(const struct nd_packet *packet);

/* A sink ends each packet with one of these, in any order, and must not touch it afterwards. */
void nd_packet_stored(struct nd_packet *packet);
void nd_packet_dropped(struct nd_packet *packet, enum nd_cause cause);
