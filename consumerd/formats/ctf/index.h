/* SPDX-License-Identifier: GPL-2.0-only */
/* LTTng's packet index, version 1.1: a header, then an entry for each packet. All is big-endian. */
#pragma once

#include "consumerd/formats/ctf/packet_facts.h"

#include <endian.h>

#define ND_INDEX_FOLDER "index"
#define ND_INDEX_SUFFIX ".idx" /* after the name of its stream file */

struct nd_index_header {
	uint32_t magic, major, minor, entry_size;
};

struct nd_index_entry {
	uint64_t offset;
	uint64_t packet_bits, content_bits;
	uint64_t begin, end;
	uint64_t discarded;
	uint64_t stream_class, instance;
	uint64_t sequence;
};

static inline struct nd_index_header nd_index_header(void)
{
	return (struct nd_index_header){
		.magic = htobe32(0xC1F1DCC1),
		.major = htobe32(1),
		.minor = htobe32(1),
		.entry_size = htobe32(sizeof(struct nd_index_entry)),
	};
}

static inline struct nd_index_entry nd_index_entry(const struct nd_packet_facts *facts,
						   uint64_t size, uint64_t offset)
{
	return (struct nd_index_entry){
		.offset = htobe64(offset),
		.packet_bits = htobe64(size * 8),
		.content_bits = htobe64(facts->content_bits),
		.begin = htobe64(facts->begin),
		.end = htobe64(facts->end),
		.discarded = htobe64(facts->discarded),
		.stream_class = htobe64(facts->stream_class),
		.instance = htobe64(facts->instance),
		.sequence = htobe64(facts->sequence),
	};
}
