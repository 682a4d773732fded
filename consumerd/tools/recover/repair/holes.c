/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/holes.h"

static void resize(struct nd_piece *piece, uint64_t extent)
{
	piece->header_changed |= extent != nd_piece_extent(piece);
	piece->header.packet_bits = extent * 8;
}

/* A packet without events, in place of the last one that is missing. */
static struct nd_piece make_filler(const struct nd_workshop *workshop, uint64_t offset,
				   const struct nd_piece *earlier, const struct nd_piece *later)
{
	struct nd_piece filler = {
		.header = (earlier ?: later)->header, .offset = offset, .header_changed = true};

	filler.header.begin = filler.header.end = later->header.begin;
	filler.header.sequence = MAX(later->header.sequence, 1) - 1;
	filler.header.content_bits = workshop->layout.header_size * 8;
	filler.header.packet_bits = (later->offset - offset) * 8;
	return filler;
}

/* A collector may cut the file back to the end of the earlier packet, whose size must then fit. */
static bool needs_filler(const struct nd_workshop *workshop, const struct nd_piece *earlier,
			 const struct nd_piece *later)
{
	return !earlier || (nd_may_resume(&workshop->resumable) &&
			    later->header.sequence - earlier->header.sequence > 1);
}

void nd_close_holes(const struct nd_workshop *workshop, struct nd_worked_file *file)
{
	nd_pieces found = file->pieces;

	file->pieces = (nd_pieces){0};
	for (ND_EACH(piece, &found)) {
		struct nd_piece *earlier = nd_last_piece(&file->pieces);
		uint64_t end = nd_end_of_pieces(file);

		file->holes += piece->offset > end;
		if (piece->offset >= end + workshop->layout.header_size &&
		    needs_filler(workshop, earlier, piece)) {
			struct nd_piece filler = make_filler(workshop, end, earlier, piece);

			*nd_list_add(&file->pieces) = filler;
		} else if (earlier) {
			resize(earlier, piece->offset - earlier->offset);
		}
		*nd_list_add(&file->pieces) = *piece;
	}
	free(found.items);

	struct nd_piece *last = nd_last_piece(&file->pieces);
	if (last && nd_end_of_pieces(file) > file->size)
		resize(last, nd_piece_least_extent(last));
}
