/* SPDX-License-Identifier: GPL-2.0-only */
/* A packet that was found in a stream file or in a ring. */
#pragma once

#include "common/list.h"
#include "common/macros.h"
#include "consumerd/formats/ctf/packet_header.h"

/* Packets begin at multiples of this, on any machine. */
#define ND_PACKET_ALIGNMENT 4096

enum nd_verdict {
	ND_WHOLE,
	ND_TORN,
	ND_UNDESCRIBED, /* it looks whole, but the metadata lacks one of its events */
};

struct nd_found_packet {
	struct nd_packet_header header;
	bool lacks_cpu;
	uint64_t offset; /* in its file */
	uint8_t *bytes;	 /* its content, unless the file has that; owned by its ring */
	enum nd_verdict verdict;
	bool indexed;
	bool header_changed;   /* from what the file has */
	bool may_be_unwritten; /* it ends in zeros or spans a hole, and may yet decode */

	/* Only for packets from a ring. */
	bool consumed; /* it had been stored, and may have been erased since on purpose */
	bool open;     /* it had no end yet */
	bool cut;      /* at an event that was never finished */
};

typedef ND_LIST(struct nd_found_packet) nd_found_packets;

static inline uint64_t nd_found_packet_content(const struct nd_found_packet *packet)
{
	return (packet->header.content_bits + 7) / 8;
}

/* The bytes that the packet occupies in its file, including any hole that it spans. */
static inline uint64_t nd_found_packet_extent(const struct nd_found_packet *packet)
{
	return packet->header.packet_bits / 8;
}

static inline uint64_t nd_found_packet_min_extent(const struct nd_found_packet *packet)
{
	return MIN(ND_ROUND_UP(nd_found_packet_content(packet), ND_PACKET_ALIGNMENT),
		   nd_found_packet_extent(packet));
}

static inline bool nd_found_packet_has_events(const struct nd_found_packet *packet)
{
	return nd_found_packet_content(packet) > nd_packet_header_size(!packet->lacks_cpu);
}

static inline struct nd_found_packet *nd_last_packet(const nd_found_packets *packets)
{
	return packets->count > 0 ? &packets->items[packets->count - 1] : NULL;
}

static inline int nd_by_sequence(const void *first, const void *second)
{
	const struct nd_found_packet *a = first, *b = second;

	return ND_COMPARE(a->header.sequence, b->header.sequence);
}

/* `packets` are in order. NULL if it is not among them. */
static inline struct nd_found_packet *nd_find_packet(const nd_found_packets *packets,
						     const struct nd_found_packet *like)
{
	if (packets->count == 0)
		return NULL;
	return bsearch(like, packets->items, packets->count, sizeof(*like), nd_by_sequence);
}
