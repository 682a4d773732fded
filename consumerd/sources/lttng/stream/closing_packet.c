/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/closing_packet.h"

#include <stdlib.h>
#include <string.h>

/* The clock is read first: an event that misses the flush is stamped later. */
bool nd_closing_packet_plan(struct nd_closing_packet *closing, struct nd_ring_reader *reader)
{
	const uint64_t time = nd_ring_reader_time(reader);
	if (nd_ring_reader_flush(reader, false))
		return true;
	if (reader->positions.produced == reader->positions.consumed)
		return false;
	closing->time = time;
	closing->header.magic = 0;
	return true;
}

void nd_closing_packet_note(struct nd_closing_packet *closing, const struct nd_packet *packet)
{
	if (closing->time > 0 && packet->data)
		memcpy(&closing->header, packet->data, sizeof(closing->header));
}

bool nd_closing_packet_take(struct nd_closing_packet *closing, struct nd_ring_reader *reader,
			    struct nd_packet *packet)
{
	struct nd_ring *ring = reader->ring;
	struct nd_packet_header header = closing->header;
	const size_t size = nd_packet_padded_size(ring->header_size);
	const bool is_due = closing->time > 0 && header.magic == ND_PACKET_MAGIC && !reader->failed;
	uint8_t *bytes = is_due ? aligned_alloc(size, size) : NULL;

	header.begin = header.end = MAX(closing->time, header.end);
	closing->time = 0;
	if (!bytes)
		return false;
	header.content_bits = ring->header_size * 8;
	header.packet_bits = size * 8;
	header.sequence = reader->cursor / ring->packet_size;
	if (ring->ops->discarded)
		header.discarded = MAX(header.discarded, ring->ops->discarded(ring));
	memcpy(memset(bytes, 0, size), &header, ring->header_size);

	nd_packet_header_read(&header, size, packet);
	packet->position = reader->cursor;
	packet->empty = true;
	closing->bytes = packet->data = packet->copy = bytes;
	return true;
}
