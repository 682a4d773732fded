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

int nd_wire_send_status(int socket, int32_t status, struct nd_error *err);
int nd_wire_send_count(int socket, uint64_t count, struct nd_error *err);
int nd_wire_send_channel_status(int socket, int32_t status, uint64_t key, uint32_t stream_count,
				struct nd_error *err);
int nd_wire_send_chunk_closed(int socket, int32_t status, const char *path, struct nd_error *err);
int nd_wire_send_metadata_request(int socket, const struct nd_metadata_source *source,
				  struct nd_error *err);

/* False if the pipe had no room. */
bool nd_wire_write_sample(int pipe, const struct nd_monitor_sample *sample);
