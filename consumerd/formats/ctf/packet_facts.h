/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <stdint.h>

/* What an index says of a packet. */
struct nd_packet_facts {
	uint64_t content_bits;
	uint64_t begin, end; /* trace clock */
	uint64_t discarded;  /* events, since the stream began */
	uint64_t stream_class, instance;
	uint64_t sequence;
};
