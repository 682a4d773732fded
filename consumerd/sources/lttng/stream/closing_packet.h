/* SPDX-License-Identifier: GPL-2.0-only */
/* The empty packet that ends a snapshot of an idle ring, and shows that nothing happened up to
 * then. It was never in the ring, where each one would take the place of a packet with events. */
#pragma once

#include "consumerd/sources/lttng/stream/ring_reader.h"

struct nd_closing_packet {
	uint64_t time;			/* 0 unless one is due */
	struct nd_packet_header header; /* of the snapshot's last packet; zeros before the first */
	const void *bytes;		/* while the stream has it */
};

/* Closes the open packet, or else makes a closing packet due. False if the ring needs a real
 * one. */
bool nd_closing_packet_plan(struct nd_closing_packet *closing, struct nd_ring_reader *reader);

void nd_closing_packet_note(struct nd_closing_packet *closing, const struct nd_packet *packet);

/* Once the reader has taken the snapshot's other packets. False if none is due. */
bool nd_closing_packet_take(struct nd_closing_packet *closing, struct nd_ring_reader *reader,
			    struct nd_packet *packet);
