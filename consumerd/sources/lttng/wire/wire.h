/* SPDX-License-Identifier: GPL-2.0-only */
/* The encoding of LTTng 2.13: little-endian fields at fixed offsets, with no version, length or
 * request number. Calls that take a socket block. */
#pragma once

#include "common/error.h"
#include "consumerd/sources/lttng/wire/protocol.h"

#define ND_WIRE_SERIES "2.13"

struct nd_message {
	uint8_t bytes[12690];
};

/* Sets `kind` and `key` on failure too. A kind that it does not know is no failure. */
int nd_wire_decode(const struct nd_message *message, struct nd_command *command,
		   struct nd_error *err);

struct nd_reply {
	size_t size;
	uint8_t bytes[8 + 4096];
};

void nd_wire_put_status(struct nd_reply *reply, int32_t status);
void nd_wire_put_count(struct nd_reply *reply, uint64_t count);
void nd_wire_put_channel_status(struct nd_reply *reply, int32_t status, uint64_t key,
				uint32_t stream_count);
void nd_wire_put_chunk_closed(struct nd_reply *reply, int32_t status, const char *path);

/* For a status that does not end its exchange. */
int nd_wire_send_status(int socket, int32_t status, struct nd_error *err);

struct nd_metadata_request {
	uint64_t session, registry;
	uint32_t word_bits, uid;
	uint64_t key;
};

struct nd_metadata_request nd_wire_metadata_request(const struct nd_metadata_source *source);

/* False if the pipe had no room. */
bool nd_wire_write_sample(int pipe, const struct nd_monitor_sample *sample);
