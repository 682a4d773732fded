/* SPDX-License-Identifier: GPL-2.0-only */
/* Has libbabeltrace2 decode packets. The library aborts on some bad input, and any traced program
 * can write a packet, so it runs in a process of its own: this program again. */
#pragma once

#include "common/clock.h"
#include "common/error.h"

#include <sys/uio.h>

/* That process reads the trace in a folder. Its standard output is a file, in which it keeps a
 * struct nd_decoding up to date. */
#define ND_DECODER_COMMAND "--decode-packet"

#define ND_DECODER_TIMEOUT (10 * ND_SECOND)

enum {
	ND_DECODER_FOLDER = 3, /* descriptors */
	ND_DECODER_METADATA,
	ND_DECODER_PACKETS,
};

enum {
	ND_DECODER_MAX_PACKETS = 256
};

/* A packet is whole if every event decodes, in order and within the packet's times. */
struct nd_decoding {
	size_t whole;	    /* packets, before the first that is not */
	uint64_t last_time; /* in the last of those: of an event, or else of its beginning */
	uint64_t events[ND_DECODER_MAX_PACKETS];
	struct nd_error error;
};

struct nd_metadata_cache;
struct nd_requester;

/* Packets of one stream, oldest first. */
struct nd_decoder_input {
	struct nd_metadata_cache *metadata;
	struct nd_requester *requester; /* is asked for newer metadata if a packet fails */
	const struct iovec *packets;
	size_t count;
	uint64_t deadline;
};

/* Blocks, past the deadline only if the session daemon does not answer. Fails, with the reason in
 * `result->error`, unless every packet is whole. */
int nd_decode_packets(const struct nd_decoder_input *input, struct nd_decoding *result);
