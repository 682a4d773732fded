/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the packets left in an LTTng-UST ring's file after its consumer has gone. Follows the
 * file's crash header, and checks every offset. Programs may still be writing to the ring. */
#pragma once

#include "common/error.h"
#include "consumerd/tools/recover/survey/found_packet.h"

#include <uuid/uuid.h>

struct nd_crashed_ring {
	nd_found_packets packets; /* in order; consumed ones too, until they are overwritten */
	unsigned unreadable;	  /* packets that were begun after the last of them */
};

/* Whether the file begins as a ring does. */
bool nd_is_ring(int fd);

/* The header of one of its packets, for the fields that they all share. Fails with -ENODATA if it
 * was never written to. */
int nd_crashed_ring_identify(int fd, struct nd_packet_header *header, struct nd_error *err);

/* Copies its packets of that trace. If events were discarded after the last one, an empty packet
 * follows to count them. Deinitialize it in any case. */
int nd_crashed_ring_read(struct nd_crashed_ring *ring, int fd, const uuid_t uuid,
			 struct nd_error *err);
void nd_crashed_ring_deinit(struct nd_crashed_ring *ring);
