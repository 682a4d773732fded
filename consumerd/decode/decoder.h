/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/error.h"
#include "common/temporary.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Decodes CTF packets with libbabeltrace2, in a confined child process. The library aborts or spins
 * on some bad input, and any traced program can write a packet.
 *
 * Fill the memory files `metadata` and `packets`, then call nd_decode, as often as needed.
 *
 * Threads: one at a time. The calls block. */

/* The hidden command with which this program starts itself as the child. */
#define ND_DECODER_COMMAND "--decode-packet"

enum {
	ND_DECODER_MAX_COUNTS = 256
};

enum nd_decoder_start {
	ND_DECODER_SPAWNS,
	ND_DECODER_FORKS, /* faster for many requests, but only in a process with one thread */
};

struct nd_decoder {
	enum nd_decoder_start start;
	int metadata, packets;
	int exchange; /* a memory file for the request and the result */
	/* Holds links to `metadata` and `packets`, as the library reads only folders. */
	struct nd_temporary folder;
};

struct nd_decode_request {
	size_t count; /* packets of one stream, oldest first; 0 only checks the metadata */
	uint64_t largest_packet;
	uint64_t timeout;
	bool in_order;	     /* no packet may begin before the previous one ends */
	bool is_open;	     /* the packet's end time is not set yet */
	char stop_event[32]; /* decoding fails at an event of this name; may be "" */
};

/* A packet is whole if all its events decode, in order and within the packet's times. */
struct nd_decoding {
	size_t whole; /* packets, before the first that is not */
	bool met_stop_event;
	uint64_t last_time; /* of the last event, or else of the last packet's beginning */
	uint64_t events[ND_DECODER_MAX_COUNTS]; /* in each of the first packets */
	struct nd_error error;
};

/* The folder is made in $TMPDIR, or else in `usual_place`. Deinitialize it after a failure too. */
int nd_decoder_init(struct nd_decoder *decoder, enum nd_decoder_start start,
		    const char *usual_place, struct nd_error *err);
void nd_decoder_deinit(struct nd_decoder *decoder);

/* Returns 0 if every packet is whole, and -EBADMSG if one is not or the child crashed on it. Any
 * other failure says nothing about the packets. The reason is in `result->error`. */
int nd_decode(const struct nd_decoder *decoder, const struct nd_decode_request *request,
	      struct nd_decoding *result);

/* Runs ND_DECODER_COMMAND. Returns only if it was not started by nd_decode. */
void nd_decoder_serve(void);
