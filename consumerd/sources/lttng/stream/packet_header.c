/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/packet_header.h"

#include <unistd.h>

bool nd_packet_header_read(const struct nd_packet_header *header, uint64_t capacity,
			   struct nd_packet *packet)
{
	if (!nd_packet_header_is_sound(header, capacity, (size_t)getpagesize()))
		return false;

	packet->size = header->packet_bits / 8;
	packet->facts = (struct nd_packet_facts){
		.content_bits = header->content_bits,
		.begin = header->begin,
		.end = header->end,
		.discarded = header->discarded,
		.stream_class = header->stream_class,
		.instance = header->instance,
		.sequence = header->sequence,
	};
	return true;
}
