/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/steps.h"

#include "common/cleanup.h"
#include "common/file.h"

#include <stdio.h>
#include <string.h>

/* An index into a file's list of packets. `file` is NULL if there is no such packet. */
struct position {
	struct nd_repair_file *file;
	size_t at;
};

static struct nd_found_packet *packet_at(struct position position)
{
	return position.file ? &position.file->packets.items[position.at] : NULL;
}

static size_t count_earlier(const nd_found_packets *packets, const struct nd_found_packet *packet)
{
	size_t count = packets->count;

	while (count > 0 && nd_by_sequence(&packets->items[count - 1], packet) >= 0)
		count--;
	return count;
}

static struct position find_same(const struct nd_repair_stream *stream,
				 const struct nd_found_packet *packet)
{
	for (ND_EACH(file, &stream->files)) {
		const struct nd_found_packet *same = nd_find_packet(&file->packets, packet);

		if (same)
			return (struct position){file, (size_t)(same - file->packets.items)};
	}
	return (struct position){0};
}

static void find_neighbours(const struct nd_repair_stream *stream,
			    const struct nd_found_packet *packet, struct position *earlier,
			    struct position *later)
{
	*earlier = *later = (struct position){0};
	for (ND_EACH(file, &stream->files)) {
		size_t count = count_earlier(&file->packets, packet);
		struct position before = {file, count - 1}, after = {file, count};

		if (count > 0 &&
		    (!earlier->file || nd_by_sequence(packet_at(before), packet_at(*earlier)) > 0))
			*earlier = before;
		if (count < file->packets.count &&
		    (!later->file || nd_by_sequence(packet_at(after), packet_at(*later)) < 0))
			*later = after;
	}
}

/* The offset at which the free space before that packet begins. */
static uint64_t free_space_start(struct position position)
{
	const struct nd_found_packet *earlier =
		position.at > 0 ? &position.file->packets.items[position.at - 1] : NULL;

	return earlier ? earlier->offset + nd_found_packet_min_extent(earlier) : 0;
}

static void put(struct position position, const struct nd_found_packet *packet, uint64_t offset)
{
	*packet_at(position) = *packet;
	packet_at(position)->offset = offset;
	position.file->joined++;
}

static void insert(struct position position, const struct nd_found_packet *packet, uint64_t offset)
{
	nd_found_packets *packets = &position.file->packets;

	(void)nd_list_add(packets);
	memmove(packet_at(position) + 1, packet_at(position),
		(packets->count - 1 - position.at) * sizeof(*packet));
	put(position, packet, offset);
}

static void append(struct nd_repair_file *file, const struct nd_found_packet *packet)
{
	struct position end = {file, file->packets.count};

	insert(end, packet, free_space_start(end));
}

static bool is_of_run(const struct nd_found_packet *packet, const struct nd_stored_run *run)
{
	return run->stream_class == packet->header.stream_class &&
	       run->instance == packet->header.instance;
}

static bool is_stored_elsewhere(const struct nd_crashed_trace *trace,
				const struct nd_found_packet *packet)
{
	for (ND_EACH(run, &trace->stored))
		if (is_of_run(packet, run) && run->first <= packet->header.sequence &&
		    packet->header.sequence <= run->last)
			return true;
	return false;
}

/* Whether a consumed packet must belong to this chunk. If not, it may have been cleared, or rotated
 * into a chunk that has since been removed. */
static bool belongs_to_chunk(const struct nd_crashed_folder *folder,
			     const struct nd_found_packet *packet)
{
	if (!folder->has_chunk || folder->chunk == 0)
		return folder->has_chunk;
	for (ND_EACH(run, &folder->trace->stored))
		if (is_of_run(packet, run) && run->place.archived &&
		    run->place.chunk + 1 == folder->chunk && run->last < packet->header.sequence)
			return true;
	return false;
}

/* Programs can have added to a packet since an earlier run copied it. */
static bool is_better(const struct nd_found_packet *packet, const struct nd_found_packet *stored,
		      bool is_last)
{
	if (packet->header.content_bits != stored->header.content_bits)
		return packet->header.content_bits > stored->header.content_bits;
	if (stored->may_be_unwritten && !stored->indexed && stored->verdict == ND_WHOLE)
		return true;
	return is_last && packet->header.discarded > stored->header.discarded;
}

/* Returns whether the stream now has the packet. */
static bool supersede(const struct nd_repair_stream *stream, const struct nd_found_packet *packet)
{
	struct position position = find_same(stream, packet);
	struct nd_found_packet *stored = packet_at(position);

	if (!stored)
		return false;

	nd_found_packets *packets = &position.file->packets;
	bool is_last = position.at + 1 == packets->count;
	/* An empty stored packet may be the filler of a hole, in which several packets could
	 * fit. */
	if (!nd_found_packet_has_events(stored) &&
	    (nd_found_packet_has_events(packet) ||
	     nd_found_packet_extent(stored) > nd_found_packet_extent(packet))) {
		memmove(stored, stored + 1, (--packets->count - position.at) * sizeof(*stored));
		return false;
	}
	if (is_better(packet, stored, is_last) &&
	    (is_last || stored->offset + nd_found_packet_extent(packet) <= stored[1].offset))
		put(position, packet, stored->offset);
	return true;
}

/* Works backwards: if the ring still has any of a hole's packets, it has the latest ones. */
static void fill_holes(const struct nd_repair_stream *stream, const nd_found_packets *ring,
		       bool *placed)
{
	uint64_t full_before = UINT64_MAX;

	for (size_t i = ring->count; i-- > 0;) {
		const struct nd_found_packet *packet = &ring->items[i];
		struct position earlier, later;

		if (placed[i])
			continue;
		find_neighbours(stream, packet, &earlier, &later);

		const struct nd_found_packet *next = packet_at(later);
		if (!next || next->header.sequence == full_before)
			continue;
		placed[i] =
			free_space_start(later) + nd_found_packet_extent(packet) <= next->offset;
		if (placed[i])
			insert(later, packet, next->offset - nd_found_packet_extent(packet));
		else
			full_before = next->header.sequence;
	}
}

static bool has_file(const struct nd_repair_stream *stream, const char *name)
{
	for (ND_EACH(file, &stream->files))
		if (strcmp(file->name, name) == 0)
			return true;
	return false;
}

/* Returns an empty file of the stream, or adds one, named as after a move to another disk. */
static struct nd_repair_file *unused_file(const struct nd_repair_ctx *ctx,
					  struct nd_repair_stream *stream)
{
	char name[NAME_MAX + 16];

	for (ND_EACH(file, &stream->files))
		if (file->packets.count == 0)
			return file;
	snprintf(name, sizeof(name), "%s", stream->name);
	for (unsigned moves = 1; nd_file_exists(ctx->fd, name) || has_file(stream, name); moves++)
		snprintf(name, sizeof(name), "%s-%u", stream->name, moves);

	struct nd_repair_file *file = nd_list_add(&stream->files);
	nd_repair_file_init(file, ctx, name);
	file->is_new = file->crashed = true;
	return file;
}

static bool adds_nothing(const struct nd_found_packet *packet,
			 const struct nd_found_packet *earlier)
{
	return !nd_found_packet_has_events(packet) && packet->open &&
	       packet->header.discarded <= (earlier ? earlier->header.discarded : 0);
}

static void add_at_an_end(const struct nd_repair_ctx *ctx, struct nd_repair_stream *stream,
			  const struct nd_found_packet *packet, bool is_last)
{
	struct position earlier, later;

	find_neighbours(stream, packet, &earlier, &later);
	if (is_last && adds_nothing(packet, packet_at(earlier)))
		return;
	if (earlier.file && earlier.at + 1 == earlier.file->packets.count)
		append(earlier.file, packet);
	else if (!packet->consumed || (!later.file && belongs_to_chunk(ctx->folder, packet)))
		append(unused_file(ctx, stream), packet);
}

/* An unfinished packet has no count of discarded events yet, and readers take a count that goes
 * down for a huge loss. */
static void carry_discarded(const struct nd_repair_stream *stream)
{
	uint64_t discarded = 0;

	for (ND_EACH(file, &stream->files))
		for (ND_EACH(packet, &file->packets)) {
			if (packet->bytes)
				packet->header.discarded = MAX(packet->header.discarded, discarded);
			discarded = packet->header.discarded;
		}
}

void nd_splice_ring(const struct nd_repair_ctx *ctx, struct nd_repair_stream *stream,
		    const nd_found_packets *ring)
{
	ND_CLEANUP(nd_freep) bool *placed = nd_allocated(calloc(ring->count + 1, sizeof(*placed)));

	for (size_t i = 0; i < ring->count; i++)
		placed[i] = ring->items[i].verdict == ND_TORN ||
			    is_stored_elsewhere(ctx->folder->trace, &ring->items[i]) ||
			    supersede(stream, &ring->items[i]);
	fill_holes(stream, ring, placed);
	for (size_t i = 0; i < ring->count; i++)
		if (!placed[i])
			add_at_an_end(ctx, stream, &ring->items[i], i + 1 == ring->count);
	nd_stream_sort_files(stream);
	carry_discarded(stream);
}
