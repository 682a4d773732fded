/* SPDX-License-Identifier: GPL-2.0-only */
/* Asks libbabeltrace2 whether a packet decodes. The library aborts on some bad input, and any
 * traced program can write a packet, so it runs in a process of its own: this program again. */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <sys/uio.h>

/* That process reads the trace in a folder, and writes a struct nd_decoding to standard output. */
#define ND_DECODER_COMMAND "--decode-packet"

enum {
	ND_DECODER_FOLDER = 3, /* descriptors */
	ND_DECODER_METADATA,
	ND_DECODER_PACKET,
	ND_DECODER_DESCRIPTORS,
};

struct nd_decoding {
	uint64_t last_time;    /* of an event, or else of the packet's beginning */
	struct nd_error error; /* its code is 0 if the packet decodes */
};

/* Blocks. `metadata` is text. Fails unless every event decodes, in order and within the packet's
 * times. */
int nd_decode_packet(struct iovec metadata, struct iovec packet, uint64_t *last_time,
		     struct nd_error *err);
