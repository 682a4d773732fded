/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/splice.h"

#include "common/cleanup.h"
#include "consumerd/tools/recover/repair/streams.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

/* `file` is NULL for no place. */
struct spot {
	struct nd_worked_file *file;
	size_t at;
};

static struct nd_piece *piece_at(struct spot spot)
{
	return spot.file ? &spot.file->pieces.items[spot.at] : NULL;
}

static size_t count_earlier(const nd_pieces *pieces, const struct nd_piece *piece)
{
	size_t count = pieces->count;

	while (count > 0 && nd_by_sequence(&pieces->items[count - 1], piece) >= 0)
		count--;
	return count;
}

static struct spot find_same(const struct nd_worked_stream *stream, const struct nd_piece *piece)
{
	for (ND_EACH(file, &stream->files)) {
		const struct nd_piece *same = nd_find_piece(&file->pieces, piece);

		if (same)
			return (struct spot){file, (size_t)(same - file->pieces.items)};
	}
	return (struct spot){0};
}

static void find_neighbours(const struct nd_worked_stream *stream, const struct nd_piece *piece,
			    struct spot *earlier, struct spot *later)
{
	*earlier = *later = (struct spot){0};
	for (ND_EACH(file, &stream->files)) {
		size_t count = count_earlier(&file->pieces, piece);
		struct spot before = {file, count - 1}, after = {file, count};

		if (count > 0 &&
		    (!earlier->file || nd_by_sequence(piece_at(before), piece_at(*earlier)) > 0))
			*earlier = before;
		if (count < file->pieces.count &&
		    (!later->file || nd_by_sequence(piece_at(after), piece_at(*later)) < 0))
			*later = after;
	}
}

/* Where the room before the file's piece `at` begins. */
static uint64_t start_of_room(struct spot spot)
{
	const struct nd_piece *earlier = spot.at > 0 ? &spot.file->pieces.items[spot.at - 1] : NULL;

	return earlier ? earlier->offset + nd_piece_least_extent(earlier) : 0;
}

static void put(struct spot spot, const struct nd_piece *piece, uint64_t offset)
{
	*piece_at(spot) = *piece;
	piece_at(spot)->offset = offset;
	spot.file->joined++;
}

static void insert(struct spot spot, const struct nd_piece *piece, uint64_t offset)
{
	nd_pieces *pieces = &spot.file->pieces;

	(void)nd_list_add(pieces);
	memmove(piece_at(spot) + 1, piece_at(spot), (pieces->count - 1 - spot.at) * sizeof(*piece));
	put(spot, piece, offset);
}

static void append(struct nd_worked_file *file, const struct nd_piece *piece)
{
	struct spot end = {file, file->pieces.count};

	insert(end, piece, start_of_room(end));
}

static bool is_of_run(const struct nd_piece *piece, const struct nd_stored_run *run)
{
	return run->stream_class == piece->header.stream_class &&
	       run->instance == piece->header.instance;
}

static bool is_stored_elsewhere(const struct nd_crashed_trace *trace, const struct nd_piece *piece)
{
	for (ND_EACH(run, &trace->stored))
		if (is_of_run(piece, run) && run->first <= piece->header.sequence &&
		    piece->header.sequence <= run->last)
			return true;
	return false;
}

/* Otherwise a consumed packet may be one that was cleared, or rotated and taken away. */
static bool is_surely_of_chunk(const struct nd_crashed_folder *folder, const struct nd_piece *piece)
{
	if (!folder->has_chunk || folder->chunk == 0)
		return folder->has_chunk;
	for (ND_EACH(run, &folder->trace->stored))
		if (is_of_run(piece, run) && run->place.archived &&
		    run->place.chunk + 1 == folder->chunk && run->last < piece->header.sequence)
			return true;
	return false;
}

/* Programs can have added to a packet since an earlier run copied it. */
static bool is_better(const struct nd_piece *piece, const struct nd_piece *stored, bool is_last)
{
	if (piece->header.content_bits != stored->header.content_bits)
		return piece->header.content_bits > stored->header.content_bits;
	if (stored->may_be_unwritten && !stored->indexed && stored->verdict == ND_WHOLE)
		return true;
	return is_last && piece->header.discarded > stored->header.discarded;
}

/* Returns whether the stream now has the packet. */
static bool supersede(const struct nd_worked_stream *stream, const struct nd_piece *piece)
{
	struct spot spot = find_same(stream, piece);
	struct nd_piece *stored = piece_at(spot);

	if (!stored)
		return false;

	nd_pieces *pieces = &spot.file->pieces;
	bool is_last = spot.at + 1 == pieces->count;
	/* It may only stand for a hole, which has room for more than one. */
	if (!nd_piece_has_events(stored) &&
	    (nd_piece_has_events(piece) || nd_piece_extent(stored) > nd_piece_extent(piece))) {
		memmove(stored, stored + 1, (--pieces->count - spot.at) * sizeof(*stored));
		return false;
	}
	if (is_better(piece, stored, is_last) &&
	    (is_last || stored->offset + nd_piece_extent(piece) <= stored[1].offset))
		put(spot, piece, stored->offset);
	return true;
}

/* From the back, as a ring has the later packets of a hole if it has any. */
static void fill_holes(const struct nd_worked_stream *stream, const nd_pieces *ring, bool *placed)
{
	uint64_t full_before = UINT64_MAX;

	for (size_t i = ring->count; i-- > 0;) {
		const struct nd_piece *piece = &ring->items[i];
		struct spot earlier, later;

		if (placed[i])
			continue;
		find_neighbours(stream, piece, &earlier, &later);

		const struct nd_piece *next = piece_at(later);
		if (!next || next->header.sequence == full_before)
			continue;
		placed[i] = start_of_room(later) + nd_piece_extent(piece) <= next->offset;
		if (placed[i])
			insert(later, piece, next->offset - nd_piece_extent(piece));
		else
			full_before = next->header.sequence;
	}
}

/* An empty one, or else a new one, named as if the stream had moved to another disk. */
static struct nd_worked_file *unused_file(const struct nd_workshop *workshop,
					  struct nd_worked_stream *stream)
{
	char name[NAME_MAX + 16];

	for (ND_EACH(file, &stream->files))
		if (file->pieces.count == 0)
			return file;
	snprintf(name, sizeof(name), "%s", stream->name);
	for (unsigned moves = 1; faccessat(workshop->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
				 nd_stream_has_file(stream, name);
	     moves++)
		snprintf(name, sizeof(name), "%s-%u", stream->name, moves);

	struct nd_worked_file *file = nd_list_add(&stream->files);
	nd_worked_file_init(file, workshop, name);
	file->is_new = file->crashed = true;
	return file;
}

static bool tells_nothing(const struct nd_piece *piece, const struct nd_piece *earlier)
{
	return !nd_piece_has_events(piece) && piece->open &&
	       piece->header.discarded <= (earlier ? earlier->header.discarded : 0);
}

static void add_at_an_end(const struct nd_workshop *workshop, struct nd_worked_stream *stream,
			  const struct nd_piece *piece, bool is_last)
{
	struct spot earlier, later;

	find_neighbours(stream, piece, &earlier, &later);
	if (is_last && tells_nothing(piece, piece_at(earlier)))
		return;
	if (earlier.file && earlier.at + 1 == earlier.file->pieces.count)
		append(earlier.file, piece);
	else if (!piece->consumed || (!later.file && is_surely_of_chunk(workshop->folder, piece)))
		append(unused_file(workshop, stream), piece);
}

/* An unfinished packet has no count, and readers take a count that falls for a vast loss. */
static void carry_discarded(const struct nd_worked_stream *stream)
{
	uint64_t discarded = 0;

	for (ND_EACH(file, &stream->files))
		for (ND_EACH(piece, &file->pieces)) {
			if (piece->bytes)
				piece->header.discarded = MAX(piece->header.discarded, discarded);
			discarded = piece->header.discarded;
		}
}

void nd_splice_ring(const struct nd_workshop *workshop, struct nd_worked_stream *stream,
		    const nd_pieces *ring)
{
	ND_CLEANUP(nd_freep) bool *placed = nd_allocated(calloc(ring->count + 1, sizeof(*placed)));

	for (size_t i = 0; i < ring->count; i++)
		placed[i] = ring->items[i].verdict == ND_TORN ||
			    is_stored_elsewhere(workshop->folder->trace, &ring->items[i]) ||
			    supersede(stream, &ring->items[i]);
	fill_holes(stream, ring, placed);
	for (size_t i = 0; i < ring->count; i++)
		if (!placed[i])
			add_at_an_end(workshop, stream, &ring->items[i], i + 1 == ring->count);
	nd_stream_sort_files(stream);
	carry_discarded(stream);
}
