/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/ctf/packet_header.h"

#include "common/macros.h"

#include <unistd.h>

size_t nd_packet_padded_size(size_t content_size)
{
	return ND_ROUND_UP(content_size, (size_t)getpagesize());
}

bool nd_packet_header_is_sound(const struct nd_packet_header *header, uint64_t capacity,
			       size_t page_size)
{
	uint64_t content_size = header->content_bits / 8;

	return header->magic == ND_PACKET_MAGIC && content_size >= nd_packet_header_size(false) &&
	       content_size <= capacity && header->content_bits % 8 == 0 &&
	       header->packet_bits == ND_ROUND_UP(content_size, page_size) * 8;
}

struct nd_packet_facts nd_packet_header_facts(const struct nd_packet_header *header)
{
	return (struct nd_packet_facts){
		.content_bits = header->content_bits,
		.begin = header->begin,
		.end = header->end,
		.discarded = header->discarded,
		.stream_class = header->stream_class,
		.instance = header->instance,
		.sequence = header->sequence,
	};
}
