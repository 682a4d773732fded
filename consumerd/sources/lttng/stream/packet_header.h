/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/engine/packet.h"
#include "consumerd/sources/lttng/wire/protocol.h"

/* Fills in the packet's size and facts. False if the header is not sound on this machine. */
bool nd_packet_header_read(const struct nd_packet_header *header, uint64_t capacity,
			   struct nd_packet *packet);
