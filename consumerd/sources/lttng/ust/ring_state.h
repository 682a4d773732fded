/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of an LTTng-UST ring, for the files that make it up. Whatever reads the mapping runs
 * under ND_GUARDED. */
#pragma once

#include "consumerd/formats/ust/layout.h"
#include "consumerd/sources/lttng/stall/repair_ops.h"

#include <string.h>

/* The keeper holds the ring's file and its pipe with it. */
struct nd_ust_ring_slot {
	_Atomic uint64_t consumed; /* in discard mode nobody else moves it */
	uint64_t marked_until;	   /* the headers before this have had `added_discards` added */
	bool repaired;		   /* ever, so a late commit is possible */
	uint64_t reclaimed_until;  /* the packets before this may have lost their memory */
	uint64_t reclaim_end;	   /* those before this give their memory back once consumed */
	struct nd_ust_layout layout;

	/* By slot, the last owner that died there. The layout's pristine bytes follow. */
	uint32_t dead[];
};

struct nd_ust_ring {
	struct nd_ring ring;
	struct lttng_ust_ctl_consumer_stream *stream;
	uint8_t *mapping, *library_mapping; /* of the same file */
	struct nd_ust_layout layout;
	struct nd_packet_header constant; /* the fields that every packet shares */
	struct nd_ust_ring_slot *slot;
	bool has_swapped_out; /* a packet, so the spare sub-buffer is in use */

	uint64_t reclaimed; /* sub-buffers, since they were last counted */
};

static inline struct nd_ust_ring *ust_of(struct nd_ring *ring)
{
	return ND_CONTAINER_OF(ring, struct nd_ust_ring, ring);
}

static inline _Atomic uint64_t *word_at(const struct nd_ust_ring *ust, size_t offset)
{
	return (_Atomic uint64_t *)(void *)(ust->mapping + offset);
}

static inline size_t slot_of(const struct nd_ust_ring *ust, uint64_t position)
{
	return position / ust->layout.packet_size % ust->layout.packet_count;
}

static inline uint64_t lap_of(const struct nd_ust_ring *ust, uint64_t position)
{
	return position / ust->layout.packet_size / ust->layout.packet_count;
}

/* In a table with a word for each slot. */
static inline _Atomic uint64_t *entry_for(const struct nd_ust_ring *ust, size_t table,
					  uint64_t position)
{
	return word_at(ust, table + slot_of(ust, position) * sizeof(uint64_t));
}

static inline _Atomic uint64_t *counter_at(const struct nd_ust_ring *ust, size_t table,
					   uint64_t position)
{
	return word_at(ust, table + slot_of(ust, position) * ust->layout.counter_stride);
}

/* A slot's counters run on from lap to lap. This gives one relative to the lap of `position`. */
static inline int64_t counter_for(const struct nd_ust_ring *ust, size_t table, uint64_t position)
{
	return (int64_t)(*counter_at(ust, table, position) -
			 lap_of(ust, position) * ust->layout.packet_size);
}

static inline bool uses_ids(const struct nd_ust_ring *ust)
{
	return ust->layout.buffer_count > ust->layout.packet_count;
}

/* The number of the sub-buffer where the writers have the packet. It may be out of range. */
static inline uint64_t buffer_number_of(const struct nd_ust_ring *ust, uint64_t position)
{
	if (uses_ids(ust))
		return *entry_for(ust, ust->layout.ids, position) & UINT32_MAX;
	return slot_of(ust, position);
}

static inline uint8_t *buffer_at(const struct nd_ust_ring *ust, uint64_t number)
{
	if (number >= ust->layout.buffer_count)
		return NULL;
	return ust->mapping + ust->layout.data + number * ust->layout.packet_size;
}

/* `number` must be in range. */
static inline _Atomic uint64_t *descriptor_word(const struct nd_ust_ring *ust, uint64_t number,
						size_t offset)
{
	return word_at(ust, ust->layout.descriptors + number * ust->layout.version.descriptor_size +
				    offset);
}

/* Where the oldest packet begins whose slot no writer has entered again. */
static inline uint64_t oldest_in_ring(const struct nd_ust_ring *ust)
{
	const uint64_t end = ND_ROUND_UP(*word_at(ust, ND_UST_PRODUCED), ust->layout.packet_size);

	return end - MIN(end, ust->layout.packet_size * ust->layout.packet_count);
}

static inline bool is_delivered(const struct nd_ust_ring *ust, uint64_t position)
{
	return counter_for(ust, ust->layout.cold, position) >= (int64_t)ust->layout.packet_size;
}

static inline bool is_our_header(const struct nd_ust_ring *ust,
				 const struct nd_packet_header *header, uint64_t position)
{
	return memcmp(header, &ust->constant, offsetof(struct nd_packet_header, begin)) == 0 &&
	       header->sequence == position / ust->layout.packet_size;
}

/* ust_ring.c */

int nd_ust_ring_read_positions(struct nd_ust_ring *ust, struct nd_ring_positions *positions,
			       struct nd_error *err);
int nd_ust_ring_consume(struct nd_ust_ring *ust, uint64_t position); /* all before it */

/* ring_reclaim.c: the ring's operations of these names, and what follows a release */

void nd_ust_ring_reclaim(struct nd_ring *ring, uint64_t age, bool drops);
void nd_ust_ring_count_reclaimed(struct nd_ring *ring, struct nd_memory_entry *entry);
bool nd_ust_ring_has_been_idle(struct nd_ring *ring, uint64_t age);
int nd_ust_ring_reclaim_consumed(struct nd_ust_ring *ust);

/* ring_owners.c */

extern const struct nd_owner_ops nd_ust_owner_ops;

/* ring_repair.c */

/* With ids: undoes the exchange of sub-buffers that an engine died in, or after. */
int nd_ust_ring_put_back(struct nd_ust_ring *ust);

extern const struct nd_repair_ops nd_ust_mending_ops;
bool nd_ust_ring_is_unfinished(const struct nd_ust_ring *ust, uint64_t position,
			       struct nd_unfinished *found);
