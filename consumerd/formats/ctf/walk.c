/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/ctf/walk.h"

#include "consumerd/formats/ctf/index.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Index entries that show a loss are checked against the data file, but only this many, so that a
 * lossy file stays quick to read. */
#define MAX_CHECKS 16

static bool is_within_file(const struct nd_ctf_walk *walk, const struct nd_ctf_packet *packet)
{
	return packet->offset <= walk->size && packet->size <= walk->size - packet->offset;
}

static int read_header(const struct nd_ctf_walk *walk, uint64_t offset,
		       struct nd_ctf_packet *packet)
{
	uint8_t header[ND_CTF_MAX_HEADER];
	ssize_t size = pread(walk->data, header, walk->layout->header_size, (off_t)offset);

	packet->offset = offset;
	if (size < 0)
		return -errno;
	if ((size_t)size < walk->layout->header_size)
		return -ENODATA;
	if (!nd_ctf_packet_parse(walk->layout, header, walk->size - offset, packet))
		return -EBADMSG;
	return is_within_file(walk, packet) ? 0 : -ENODATA;
}

/* Returns 1, or 0 at the end of the index. */
static int read_entry(const struct nd_ctf_walk *walk, struct nd_ctf_packet *packet)
{
	struct nd_index_entry entry;

	if (fread_unlocked(&entry, sizeof(entry), 1, walk->index) != 1)
		return 0;
	*packet = (struct nd_ctf_packet){
		.offset = be64toh(entry.offset),
		.size = be64toh(entry.packet_bits) / 8,
		.facts = {.content_bits = be64toh(entry.content_bits),
			  .begin = be64toh(entry.begin),
			  .end = be64toh(entry.end),
			  .discarded = be64toh(entry.discarded),
			  .stream_class = be64toh(entry.stream_class),
			  .instance = be64toh(entry.instance),
			  .sequence = be64toh(entry.sequence)},
	};
	if (!nd_ctf_sizes_fit(walk->layout, packet->facts.content_bits, be64toh(entry.packet_bits)))
		return -EBADMSG;
	return is_within_file(walk, packet) ? 1 : -ENODATA;
}

static bool is_in_file(const struct nd_ctf_walk *walk, const struct nd_ctf_packet *entry)
{
	struct nd_ctf_packet header;

	return read_header(walk, entry->offset, &header) == 0 &&
	       memcmp(&header, entry, sizeof(header)) == 0;
}

static bool index_fits(const struct nd_ctf_walk *walk, uint64_t index_size)
{
	struct nd_index_header header, expected = nd_index_header();
	struct nd_ctf_packet last;

	if (index_size < sizeof(header) || fread(&header, sizeof(header), 1, walk->index) != 1 ||
	    memcmp(&header, &expected, sizeof(header)) != 0)
		return false;

	uint64_t count = (index_size - sizeof(header)) / sizeof(struct nd_index_entry);
	if (count == 0)
		return true;
	return fseeko(walk->index, (off_t)((count - 1) * sizeof(struct nd_index_entry)),
		      SEEK_CUR) == 0 &&
	       read_entry(walk, &last) == 1 && is_in_file(walk, &last) &&
	       fseeko(walk->index, sizeof(header), SEEK_SET) == 0;
}

static void give_up_index(struct nd_ctf_walk *walk, bool ended)
{
	walk->index = NULL;
	walk->index_fault = ended ? "ends early" : "does not match it";
}

void nd_ctf_walk_use_index(struct nd_ctf_walk *walk, FILE *index, uint64_t index_size)
{
	walk->index = index;
	if (!index_fits(walk, index_size))
		give_up_index(walk, false);
}

static bool can_trust_entry(struct nd_ctf_walk *walk, const struct nd_ctf_packet *entry)
{
	const struct nd_packet_facts *own = &entry->facts, *previous = &walk->previous.facts;
	bool ordinary = entry->offset > 0 && own->sequence == previous->sequence + 1 &&
			own->discarded == previous->discarded && own->begin >= previous->end;

	if (entry->offset != walk->previous.offset + walk->previous.size)
		return false;
	if (ordinary || walk->checks == MAX_CHECKS)
		return true;
	walk->checks++;
	return is_in_file(walk, entry);
}

static bool next_from_index(struct nd_ctf_walk *walk, struct nd_ctf_packet *packet)
{
	int r = read_entry(walk, packet);

	if (r == 1 && can_trust_entry(walk, packet))
		return true;
	give_up_index(walk, r == 0);
	return false;
}

static int explain(const struct nd_ctf_walk *walk, uint64_t offset, int code, struct nd_error *err)
{
	if (code == -ENODATA)
		return nd_reject(err, code, "the packet at byte %" PRIu64 " is cut short", offset);
	if (code == -EBADMSG)
		return nd_reject(err, code,
				 "no packet at byte %" PRIu64 " of %" PRIu64
				 "; the file is damaged, or still being written",
				 offset, walk->size);
	return nd_fail(err, code, "reading at byte %" PRIu64, offset);
}

int nd_ctf_walk_next(struct nd_ctf_walk *walk, struct nd_ctf_packet *packet, struct nd_error *err)
{
	uint64_t offset = walk->previous.offset + walk->previous.size;

	if (offset == walk->size)
		return 0;
	if (!walk->index || !next_from_index(walk, packet)) {
		int r = read_header(walk, offset, packet);

		if (r < 0)
			return explain(walk, offset, r, err);
	}
	if (walk->layout->fields[ND_CTF_SEQUENCE].size == 0 && offset > 0)
		packet->facts.sequence = walk->previous.facts.sequence + 1;
	walk->previous = *packet;
	return 1;
}

bool nd_ctf_walk_is_foreign(const struct nd_ctf_walk *walk, const uint8_t uuid[ND_UUID_SIZE])
{
	struct nd_ctf_packet first;
	uint8_t own[ND_UUID_SIZE];

	return walk->layout->fields[ND_CTF_UUID].size > 0 && read_header(walk, 0, &first) == 0 &&
	       pread(walk->data, own, sizeof(own), walk->layout->fields[ND_CTF_UUID].at) ==
		       sizeof(own) &&
	       memcmp(own, uuid, sizeof(own)) != 0;
}
