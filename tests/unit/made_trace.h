/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/formats/ctf/packet_header.h"

/* A small CTF trace in LTTng's layout. Each event is an id, a time and a number. Only id 0 is
 * declared. */

enum {
	MADE_PACKET_SIZE = 4096,
	MADE_EVENT_SIZE = 17,
	MADE_PACKET_PERIOD = 1000000,
};

extern const char made_metadata[];

struct made_packet {
	struct nd_packet_header header;
	struct __attribute__((packed)) {
		uint8_t id;
		uint64_t time, number;
	} events[(MADE_PACKET_SIZE - sizeof(struct nd_packet_header)) / MADE_EVENT_SIZE];
};

_Static_assert(sizeof(struct made_packet) == MADE_PACKET_SIZE, "the events fill the packet");

/* It begins at (sequence + 1) * MADE_PACKET_PERIOD, and has an event in each nanosecond after that.
 */
struct made_packet made_packet(uint64_t sequence, unsigned events, uint64_t discarded);
