/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds, copies and finishes the packets that writers have left unfinished. Up to 2.14 the
 * library has no call for any of it, so this does to the counters what the packet's last writer
 * would have done. Rings with owners are only read here: ring_owners.c has them finished. */
#include "consumerd/sources/lttng/ust/guard.h"
#include "consumerd/sources/lttng/ust/ring_state.h"

/* A slot's id: a sub-buffer's number, this bit, and then the lap. */
#define ID_HAS_NO_WRITER (UINT64_C(1) << 32)
#define ID_LAP_SHIFT 33

bool nd_ust_ring_is_unfinished(const struct nd_ust_ring *ust, uint64_t position,
			       struct nd_unfinished *found)
{
	const struct nd_ust_layout *layout = &ust->layout;
	int64_t size = (int64_t)layout->packet_size;

	/* In this order, so that nothing is seen as committed that is not seen as reserved. */
	*found = (struct nd_unfinished){.position = position};
	found->delivery = counter_for(ust, layout->cold, position);
	found->in_order = counter_for(ust, layout->hot + ND_UST_IN_ORDER, position);
	found->committed = counter_for(ust, layout->hot, position);
	if (layout->version.has_owners) /* so there is no hole */
		found->in_order = found->committed;
	uint64_t deliveries = *entry_for(ust, layout->deliveries, position);
	int64_t reserved = (int64_t)(*word_at(ust, ND_UST_PRODUCED) - position);

	found->closed = reserved >= size;
	found->delivered = found->delivery == size;
	found->late_commit = ust->slot->repaired &&
			     reserved <= size * (int64_t)layout->packet_count &&
			     (found->committed > MIN(reserved, size) || found->delivery < 0 ||
			      deliveries > lap_of(ust, position) + 1);
	if (found->late_commit)
		return found->delivery <= size;
	return found->delivery >= 0 && found->delivery < size &&
	       (found->closed || found->committed < reserved);
}

static bool find_from(const struct nd_ust_ring *ust, uint64_t position, struct nd_unfinished *found)
{
	const uint64_t produced = *word_at(ust, ND_UST_PRODUCED);

	for (position = MAX(position, oldest_in_ring(ust)); position < produced;
	     position += ust->layout.packet_size)
		if (nd_ust_ring_is_unfinished(ust, position, found))
			return true;
	return false;
}

static bool is_unchanged(const struct nd_ust_ring *ust, const struct nd_unfinished *packet)
{
	struct nd_unfinished now;

	return nd_ust_ring_is_unfinished(ust, packet->position, &now) &&
	       now.committed == packet->committed && now.delivery == packet->delivery;
}

/* Whoever closes a packet notes its size and then its end. Until then both are an earlier lap's. */
static void mend_header(const struct nd_ust_ring *ust, uint64_t position, uint64_t buffer,
			uint64_t now, struct nd_packet_copy *copy)
{
	struct nd_packet_header *header = (struct nd_packet_header *)copy->bytes;
	uint64_t end = ust->layout.version.end_time_size
			       ? *entry_for(ust, ust->layout.end_times, position)
			       : *descriptor_word(ust, buffer, ND_UST_END_TIME);
	uint64_t used = *descriptor_word(ust, buffer, ND_UST_USED_SIZE), begin = header->begin;

	end = end <= now ? end : 0;
	copy->has_begin = is_our_header(ust, header, position) && begin <= now;
	copy->has_end = copy->has_begin && end >= begin && used >= ust->ring.header_size &&
			used <= ust->layout.packet_size;
	copy->used = copy->has_end ? used : ust->layout.packet_size;

	memcpy(header, &ust->constant, ust->ring.header_size);
	header->sequence = position / ust->layout.packet_size;
	header->begin = copy->has_begin ? begin : end;
	header->end = copy->has_end ? end : header->begin;
}

static bool copy_packet(const struct nd_ust_ring *ust, const struct nd_unfinished *packet,
			uint64_t now, struct nd_packet_copy *copy)
{
	uint64_t buffer = buffer_number_of(ust, packet->position);
	const uint8_t *data = buffer_at(ust, buffer);
	int64_t size = (int64_t)ust->layout.packet_size;

	if (data)
		memcpy(copy->bytes, data, (size_t)size);
	else
		memset(copy->bytes, 0, (size_t)size);
	mend_header(ust, packet->position, data ? buffer : 0, now, copy);

	copy->whole = ust->ring.header_size;
	copy->intact = copy->has_end && packet->committed == size && !packet->late_commit;
	if (copy->has_end && packet->committed >= size)
		copy->whole = copy->used;
	else if (copy->has_begin && packet->in_order > (int64_t)ust->ring.header_size &&
		 packet->in_order < size)
		copy->whole = MIN((size_t)packet->in_order, copy->used);

	/* Had the writer come back, the slot could have been reused under the copy. */
	atomic_thread_fence(memory_order_acquire);
	return is_unchanged(ust, packet);
}

/* Writers may enter a delivered packet's slot at any moment, so this only takes away the excess. */
static bool take_back_excess(const struct nd_ust_ring *ust, const struct nd_unfinished *packet)
{
	_Atomic uint64_t *deliveries = entry_for(ust, ust->layout.deliveries, packet->position);
	uint64_t counted = *deliveries, due = lap_of(ust, packet->position) + 1;

	if (!is_unchanged(ust, packet))
		return false;
	*counter_at(ust, ust->layout.hot, packet->position) -=
		(uint64_t)packet->committed - ust->layout.packet_size;
	*deliveries -= counted - due;
	return true;
}

static bool deliver(struct nd_ust_ring *ust, const struct nd_unfinished *packet,
		    const struct nd_packet_header *header)
{
	const struct nd_ust_layout *layout = &ust->layout;
	uint64_t position = packet->position, lap = lap_of(ust, position);
	uint64_t base = lap * layout->packet_size, full = base + layout->packet_size;
	uint64_t committed = base + (uint64_t)packet->committed;
	uint64_t buffer = buffer_number_of(ust, position);
	uint8_t *data = buffer_at(ust, buffer);

	if (!data || !is_unchanged(ust, packet) ||
	    !atomic_compare_exchange_strong(counter_at(ust, layout->hot, position), &committed,
					    full))
		return false;
	ust->slot->repaired = true;
	if (header) {
		memcpy(data, header, ust->ring.header_size);
		*descriptor_word(ust, buffer, ND_UST_USED_SIZE) = header->content_bits / 8;
	}
	*entry_for(ust, layout->deliveries, position) = lap + 1;
	if (ust->ring.overwrites)
		*entry_for(ust, layout->ids, position) =
			lap << ID_LAP_SHIFT | ID_HAS_NO_WRITER | buffer;
	*counter_at(ust, layout->hot + ND_UST_IN_ORDER, position) = full;
	*counter_at(ust, layout->cold, position) = full; /* last: this lets writers in */
	return true;
}

/* The reader's sub-buffer is the one that no slot has. */
static uint64_t spare_buffer(const struct nd_ust_ring *ust)
{
	const uint64_t count = ust->layout.packet_count;
	uint64_t missing = count * (count + 1) / 2;

	for (uint64_t slot = 0; slot < count; slot++)
		missing -= buffer_number_of(ust, slot * ust->layout.packet_size);
	return missing;
}

int nd_ust_ring_put_back(struct nd_ust_ring *ust)
{
	uint64_t spare = spare_buffer(ust);
	const struct nd_packet_header *held = (const void *)buffer_at(ust, spare);

	if (!held)
		return 0;

	const uint64_t position = held->sequence * ust->layout.packet_size;
	const uint64_t there = buffer_number_of(ust, position);
	const uint64_t lap_bits = lap_of(ust, position) << ID_LAP_SHIFT | ID_HAS_NO_WRITER;
	const struct nd_packet_header *other = (const void *)buffer_at(ust, there);
	uint64_t id = lap_bits | there;

	if (other && is_our_header(ust, held, position) && !is_our_header(ust, other, position) &&
	    atomic_compare_exchange_strong(entry_for(ust, ust->layout.ids, position), &id,
					   lap_bits | spare))
		spare = there;
	*word_at(ust, ND_UST_READER_ID) = ID_HAS_NO_WRITER | spare;
	return 0;
}

static bool find(struct nd_ring *ring, uint64_t position, struct nd_unfinished *found)
{
	return ND_GUARDED(find_from(ust_of(ring), position, found), false);
}

static bool copy(struct nd_ring *ring, const struct nd_unfinished *packet,
		 struct nd_packet_copy *result)
{
	struct nd_ring_clock now;
	struct nd_error ignored; /* the reader will come across it too */

	if (ring->ops->read_clock(ring, &now, &ignored) < 0)
		now.time = 0; /* which leaves no time in the packet credible */
	return ND_GUARDED(copy_packet(ust_of(ring), packet, now.time, result), false);
}

static bool repair(struct nd_ring *ring, const struct nd_unfinished *packet,
		   const struct nd_packet_header *header)
{
	return ND_GUARDED(packet->delivered ? take_back_excess(ust_of(ring), packet)
					    : deliver(ust_of(ring), packet, header),
			  false);
}

const struct nd_repair_ops nd_ust_mending_ops = {.find = find, .copy = copy, .repair = repair};
