/* SPDX-License-Identifier: GPL-2.0-only */
/* Repair operations, for a ring whose writers can stop or die inside an event. The kernel's writers
 * cannot.
 *
 * Threads: its stream's drain thread. A ring that faults shows no unfinished packet here; its
 * reader reports the fault. */
#pragma once

#include "consumerd/sources/lttng/stream/ring.h"

/* A packet whose writers have not all committed, or to which too much has been committed. */
struct nd_unfinished {
	uint64_t position;
	int64_t committed; /* bytes, with the header and any unused tail */
	int64_t in_order;  /* those that seem to be before the first hole */
	int64_t delivery;  /* 0, then 1 while a writer delivers it, then the packet size */
	bool closed;	   /* no writer can enter it */
	bool delivered;
	bool late_commit; /* a writer that was repaired over has touched its slot since */
};

struct nd_packet_copy {
	uint8_t *bytes; /* the caller's, of the packet size; they begin with a header of ours */
	size_t header_size;
	size_t used;		 /* by its writers, or the packet size if that is not known */
	size_t whole;		 /* up to the first hole, as far as the counters tell */
	bool has_begin, has_end; /* or else the header has a time that is no later */
	bool intact;		 /* a writer died after the last commit */
};

struct nd_repair_ops {
	/* The oldest from `position` on. It may have been consumed, and still blocks its slot. */
	bool (*find)(struct nd_ring *ring, uint64_t position, struct nd_unfinished *found);

	/* Changes nothing in the ring. False if the packet has changed since it was found. */
	bool (*copy)(struct nd_ring *ring, const struct nd_unfinished *packet,
		     struct nd_packet_copy *copy);

	/* Gives a closed packet's slot back to the writers. `header`, which may be NULL, is left in
	 * it for lttng-crash. False likewise. */
	bool (*repair)(struct nd_ring *ring, const struct nd_unfinished *packet,
		       const struct nd_packet_header *header);
};

/* For a ring in which one writer at a time owns a packet. These take the place of `repair`. */
struct nd_owner_ops {
	/* Any thread. */
	bool (*is_held_by)(struct nd_ring *ring, uint32_t writer);

	/* Its packets are abandoned. An event that it was writing, at that position or later, is
	 * counted as discarded. */
	void (*note_exit)(struct nd_ring *ring, uint32_t writer, uint64_t counts_from);

	/* The oldest packet whose owner has exited. It may be consumed, or not have begun. */
	bool (*find_abandoned)(struct nd_ring *ring, uint64_t *position);

	/* True for those, and for a closed packet that nobody is in and nobody has delivered. */
	bool (*needs_fixup)(struct nd_ring *ring, uint64_t position);

	/* Has the tracer deliver that packet, up to its last whole event. False if it cannot yet.
	 */
	bool (*fix_up)(struct nd_ring *ring, uint64_t position);
};
