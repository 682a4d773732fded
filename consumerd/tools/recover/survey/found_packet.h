/* SPDX-License-Identifier: GPL-2.0-only */
/* A packet that was found in a stream file or in a ring. */
#pragma once

#include "common/list.h"
#include "common/macros.h"
#include "consumerd/formats/ctf/packet_header.h"

/* Packets begin at multiples of this, on any machine. */
#define ND_PIECE_ALIGNMENT 4096

enum nd_verdict {
	ND_WHOLE,
	ND_TORN,
	ND_UNDESCRIBED, /* it looks whole, but the metadata lacks one of its events */
};

struct nd_piece {
	struct nd_packet_header header;
	uint64_t offset; /* in its file */
	uint8_t *bytes;	 /* its content, unless the file has that; owned by its ring */
	enum nd_verdict verdict;
	bool indexed;
	bool header_changed;   /* from what the file has */
	bool may_be_unwritten; /* it ends in zeros or spans a hole, and may yet decode */

	/* Of a ring's. */
	bool consumed; /* it had been stored, and may have been erased since on purpose */
	bool open;     /* it had no end yet */
	bool cut;      /* at an event that was never finished */
};

typedef ND_LIST(struct nd_piece) nd_pieces;

static inline uint64_t nd_piece_content(const struct nd_piece *piece)
{
	return (piece->header.content_bits + 7) / 8;
}

/* What it takes of its file, with any hole that it spans. */
static inline uint64_t nd_piece_extent(const struct nd_piece *piece)
{
	return piece->header.packet_bits / 8;
}

static inline uint64_t nd_piece_least_extent(const struct nd_piece *piece)
{
	return MIN(ND_ROUND_UP(nd_piece_content(piece), ND_PIECE_ALIGNMENT),
		   nd_piece_extent(piece));
}

static inline bool nd_piece_has_events(const struct nd_piece *piece)
{
	return nd_piece_content(piece) > sizeof(piece->header);
}

static inline struct nd_piece *nd_last_piece(const nd_pieces *pieces)
{
	return pieces->count > 0 ? &pieces->items[pieces->count - 1] : NULL;
}

static inline int nd_by_sequence(const void *first, const void *second)
{
	const struct nd_piece *a = first, *b = second;

	return ND_COMPARE(a->header.sequence, b->header.sequence);
}

/* `pieces` are in order. NULL if it is not among them. */
static inline struct nd_piece *nd_find_piece(const nd_pieces *pieces, const struct nd_piece *like)
{
	if (pieces->count == 0)
		return NULL;
	return bsearch(like, pieces->items, pieces->count, sizeof(*like), nd_by_sequence);
}
