/* SPDX-License-Identifier: GPL-2.0-only */
/* Rings in which one writer at a time owns a packet, from LTTng 2.15. The library can finish a dead
 * owner's packet, once it is told who is dead. */
#include "common/cleanup.h"
#include "consumerd/sources/lttng/ust/guard.h"
#include "consumerd/sources/lttng/ust/library.h"
#include "consumerd/sources/lttng/ust/ring_state.h"

#include <lttng/ust-ctl.h>

enum {
	NOBODY = 0
};

static uint64_t owner_of(const struct nd_ust_ring *ust, uint64_t position)
{
	return *counter_at(ust, ust->layout.hot + ND_UST_OWNER, position);
}

/* Our own flushes are over by now, so our signature is that of an engine which died in one. */
static bool has_dead_owner(const struct nd_ust_ring *ust, uint64_t position)
{
	const uint64_t owner = owner_of(ust, position);

	return owner == ND_UST_OUR_OWNER_ID ||
	       (owner != NOBODY && owner == ust->slot->dead[slot_of(ust, position)]);
}

static uint64_t capacity_of(const struct nd_ust_ring *ust)
{
	return ust->layout.packet_size * ust->layout.packet_count;
}

/* A writer can also die as it comes to a slot. The packet there is then one that has not begun. */
static uint64_t packet_in_the_way(const struct nd_ust_ring *ust, uint64_t position)
{
	const bool is_entered_next = position + capacity_of(ust) == *word_at(ust, ND_UST_PRODUCED);

	return is_entered_next && is_delivered(ust, position) ? position + capacity_of(ust)
							      : position;
}

static bool is_held_by(const struct nd_ust_ring *ust, uint32_t writer)
{
	for (uint64_t position = 0; position < capacity_of(ust);
	     position += ust->layout.packet_size)
		if (owner_of(ust, position) == writer)
			return writer != NOBODY;
	return false;
}

static bool has_torn_event(const struct nd_ust_ring *ust, uint64_t position)
{
	struct nd_unfinished packet;

	return nd_ust_ring_is_unfinished(ust, position, &packet) &&
	       packet.committed < (int64_t)ust->layout.packet_size;
}

/* The tracer counts a torn event nowhere. In its own counter, it reaches every reader. */
static int note_exit(struct nd_ust_ring *ust, uint32_t writer, uint64_t counts_from)
{
	const uint64_t oldest = oldest_in_ring(ust);
	bool is_torn = false;

	for (uint64_t at = oldest; at < oldest + capacity_of(ust); at += ust->layout.packet_size) {
		if (owner_of(ust, at) != writer || has_dead_owner(ust, at))
			continue;
		ust->slot->dead[slot_of(ust, at)] = writer;
		is_torn |= at >= counts_from && has_torn_event(ust, at);
	}
	*word_at(ust, ust->layout.version.loss_counters) += is_torn;
	return 0;
}

static bool find_abandoned(const struct nd_ust_ring *ust, uint64_t *position)
{
	const uint64_t oldest = oldest_in_ring(ust);

	for (uint64_t at = oldest; at < oldest + capacity_of(ust); at += ust->layout.packet_size)
		if (has_dead_owner(ust, at)) {
			*position = packet_in_the_way(ust, at);
			return true;
		}
	return false;
}

static bool needs_fixup(const struct nd_ust_ring *ust, uint64_t position)
{
	return has_dead_owner(ust, position) ||
	       (owner_of(ust, position) == NOBODY && !is_delivered(ust, position) &&
		position + ust->layout.packet_size <= *word_at(ust, ND_UST_PRODUCED));
}

/* The library dates a packet's end by the next one, and sleeps for 60 ms if that is still open. An
 * empty packet keeps other writers from opening it meanwhile. False if one of them is in it. */
static bool close_next(const struct nd_ust_ring *ust, uint64_t position)
{
	const uint64_t next = position + ust->layout.packet_size;

	lttng_ust_ctl_flush_buffer(ust->stream, true);
	if (*word_at(ust, ND_UST_PRODUCED) == next)
		lttng_ust_ctl_flush_buffer(ust->stream, false);
	return *word_at(ust, ND_UST_PRODUCED) <= next || is_delivered(ust, next) ||
	       needs_fixup(ust, next);
}

/* `dead` has room for one more than the ring has slots. */
static bool fix_up(struct nd_ust_ring *ust, uint64_t position, uint32_t *dead)
{
	struct nd_ring_positions positions;
	struct nd_error ignored; /* the reader will come across it too */
	size_t count = 0;

	if (ust->has_swapped_out || !nd_ust_layout_intact(&ust->layout, ust->library_mapping) ||
	    !close_next(ust, position) || nd_ust_ring_read_positions(ust, &positions, &ignored) < 0)
		return false;
	dead[count++] = ND_UST_OUR_OWNER_ID;
	for (size_t slot = 0; slot < ust->layout.packet_count; slot++)
		if (ust->slot->dead[slot] != NOBODY)
			dead[count++] = ust->slot->dead[slot];

	/* The library asserts that the ring is no more than full. These positions name each slot
	 * once, as a consumed packet's owner blocks the writers too. */
	nd_ust_ring_consume(ust, positions.consumed);
	nd_ust_library_fix_up(ust->stream,
			      positions.produced - capacity_of(ust) + ust->layout.packet_size,
			      positions.produced, dead, count);
	return !needs_fixup(ust, position);
}

/* The operations */

static bool guarded_is_held_by(struct nd_ring *ring, uint32_t writer)
{
	return ND_GUARDED(is_held_by(ust_of(ring), writer), false);
}

static void guarded_note_exit(struct nd_ring *ring, uint32_t writer, uint64_t counts_from)
{
	ND_GUARDED(note_exit(ust_of(ring), writer, counts_from), 0);
}

static bool guarded_find_abandoned(struct nd_ring *ring, uint64_t *position)
{
	return ND_GUARDED(find_abandoned(ust_of(ring), position), false);
}

static bool guarded_needs_fixup(struct nd_ring *ring, uint64_t position)
{
	return ND_GUARDED(needs_fixup(ust_of(ring), position), false);
}

static bool guarded_fix_up(struct nd_ring *ring, uint64_t position)
{
	ND_CLEANUP(nd_freep) uint32_t *dead = calloc(ring->packet_count + 1, sizeof(*dead));

	return dead && ND_GUARDED(fix_up(ust_of(ring), position, dead), false);
}

const struct nd_owner_ops nd_ust_owner_ops = {
	.is_held_by = guarded_is_held_by,
	.note_exit = guarded_note_exit,
	.find_abandoned = guarded_find_abandoned,
	.needs_fixup = guarded_needs_fixup,
	.fix_up = guarded_fix_up,
};
