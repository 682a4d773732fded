/* SPDX-License-Identifier: GPL-2.0-only */
/* Decodes packets of a running session with libbabeltrace2, using the metadata that its session
 * daemon has sent. The library aborts on some bad input, and any traced program can write a packet,
 * so it runs in a child process of this program. */
#pragma once

#include "consumerd/decode/decoder.h"

#include <sys/uio.h>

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
