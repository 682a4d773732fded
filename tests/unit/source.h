/* SPDX-License-Identifier: GPL-2.0-only */
/* A source of numbered packets that remembers what became of each.
 *
 * Threads: its drain thread, from the stream's start until it has finished. */
#pragma once

#include "consumerd/engine/stream.h"

enum {
	SOURCE_DEPTH = 4,
	SOURCE_MAX_PACKETS = 16,
};

struct source {
	struct nd_stream stream;
	unsigned offered, taken, released;
	unsigned chunk; /* which the next packet belongs to */
	struct {
		unsigned chunk;
		unsigned stored, dropped; /* how many times */
	} packets[SOURCE_MAX_PACKETS];
	unsigned open_sinks, damaged_sinks;
	bool finished;
	bool overwrites; /* a released packet, until source_make_packets is called again */
};

int source_init(struct source *source, struct nd_stream_home *home, struct nd_error *err);

/* Makes the packets, which all sources share. Each byte of one is its number plus 1. */
void source_make_packets(void);
const uint8_t *source_packet_bytes(unsigned number);
size_t source_packet_size(unsigned number);

/* True if the file is exactly the packets from `first` up to `end`. */
bool source_is_in_file(const char *path, unsigned first, unsigned end);
