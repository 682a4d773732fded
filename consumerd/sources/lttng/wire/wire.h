/* SPDX-License-Identifier: GPL-2.0-only */
/* The encoding in `nd_dialect`: little-endian fields at fixed offsets, with no version, length or
 * request number. Calls that take a socket block. */
#pragma once

#include "common/error.h"
#include "consumerd/sources/lttng/wire/dialect.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_message {
	uint8_t bytes[ND_MAX_MESSAGE_SIZE];
};

int nd_wire_receive(int socket, struct nd_message *message, struct nd_error *err);

/* Sets `kind` and `key` on failure too. A kind that it does not know is no failure. */
int nd_wire_decode(const struct nd_message *message, struct nd_command *command,
		   struct nd_error *err);

struct nd_reply {
	size_t size;
	uint8_t bytes[8 + 4096];
};

void nd_wire_put_status(struct nd_reply *reply, int32_t status);
void nd_wire_put_number(struct nd_reply *reply, uint32_t number);
void nd_wire_put_count(struct nd_reply *reply, uint64_t count);
void nd_wire_put_channel_status(struct nd_reply *reply, int32_t status, uint64_t key,
				uint32_t stream_count);
void nd_wire_put_chunk_closed(struct nd_reply *reply, int32_t status, const char *path);

/* For a status that does not end its exchange. */
int nd_wire_send_status(int socket, int32_t status, struct nd_error *err);

/* The whole reply to a memory command. */
/* All but the last word, since only the keeper may end an exchange. */
int nd_wire_send_memory(int socket, const struct nd_memory_entry *entries, size_t count,
			uint32_t *last_word, struct nd_error *err);

/* For the error socket. */
void nd_wire_put_ready(struct nd_reply *reply);
void nd_wire_put_reclaim_ended(struct nd_reply *reply, uint64_t token);

struct nd_metadata_request {
	uint64_t session, registry;
	uint32_t word_bits, uid;
	uint64_t key;
};

struct nd_metadata_request nd_wire_metadata_request(const struct nd_metadata_source *source);

/* False if the pipe had no room. */
bool nd_wire_write_sample(int pipe, const struct nd_monitor_sample *sample);
