/* SPDX-License-Identifier: GPL-2.0-only */
/* The encoding of lttng-relayd's protocol, versions 2.11 to 2.15: big-endian, and with replies that
 * have neither a tag nor a length. */
#pragma once

#include "common/error.h"
#include "consumerd/engine/trace_chunk.h"

#include <limits.h>

enum {
	ND_RELAYD_MAJOR = 2,
	ND_RELAYD_OLDEST_MINOR = 11,
	ND_RELAYD_NEWEST_MINOR = 15,
	ND_RELAYD_NAME_SIZE = 264, /* with the NUL */
	ND_RELAYD_PATH_SIZE = 255, /* likewise */
	ND_RELAYD_INDEXES_PER_MESSAGE = 32,
};

/* Commands that travel together. A message has room for ND_RELAYD_INDEXES_PER_MESSAGE indexes and
 * two more commands. */
struct nd_relayd_message {
	uint8_t bytes[4096];
	size_t size;

	const uint8_t *text; /* borrowed metadata, which belongs at `text_at` */
	size_t text_size, text_at;

	uint8_t asked[ND_RELAYD_INDEXES_PER_MESSAGE + 2]; /* the commands that get a reply */
	unsigned asked_count;
};

/* What the replies to a message said. */
struct nd_relayd_answer {
	unsigned count;
	uint64_t handle;
	bool pending;
	char *location; /* PATH_MAX bytes of the caller's, for closing a chunk */
};

struct nd_relayd_stream_facts {
	char name[ND_RELAYD_NAME_SIZE], path[ND_RELAYD_PATH_SIZE];
	uint64_t file_size_limit, file_count_limit;
};

struct nd_relayd_index {
	uint64_t size;
	struct nd_packet_facts facts;
};

struct nd_relayd_packet_header {
	uint8_t bytes[32];
};

void nd_relayd_message_clear(struct nd_relayd_message *message);

/* Each adds a command. A stream's packets are numbered from 0, and `count` is a number of them. */
void nd_relayd_put_add_stream(struct nd_relayd_message *message,
			      const struct nd_relayd_stream_facts *stream, uint64_t chunk);
void nd_relayd_put_streams_sent(struct nd_relayd_message *message);
void nd_relayd_put_close_stream(struct nd_relayd_message *message, uint64_t handle, uint64_t count);
void nd_relayd_put_data_pending(struct nd_relayd_message *message, uint64_t handle, uint64_t count);
void nd_relayd_put_index(struct nd_relayd_message *message, uint64_t handle, uint64_t number,
			 const struct nd_relayd_index *index);
void nd_relayd_put_reset_metadata(struct nd_relayd_message *message, uint64_t handle,
				  uint64_t version);
void nd_relayd_put_create_chunk(struct nd_relayd_message *message,
				const struct nd_chunk_facts *chunk);
void nd_relayd_put_close_chunk(struct nd_relayd_message *message, uint64_t chunk,
			       struct nd_chunk_end end);

/* `chunk` is NULL for none. `rotate_position` is the tracer's number for the first packet that goes
 * there. */
void nd_relayd_put_rotate(struct nd_relayd_message *message, uint64_t handle, const uint64_t *chunk,
			  uint64_t rotate_position);

/* Metadata gets no reply, so a command follows whose reply proves that it was written. */
void nd_relayd_put_metadata(struct nd_relayd_message *message, uint64_t handle, const uint8_t *text,
			    size_t size);

/* Takes the next reply to `message` from `bytes`. Returns its size, or 0 if it is not all there. */
ssize_t nd_relayd_take_reply(const struct nd_relayd_message *message, const uint8_t *bytes,
			     size_t size, struct nd_relayd_answer *answer, struct nd_error *err);

/* `size` bytes follow it, and lttng-relayd adds `padding` zeros. */
struct nd_relayd_packet_header nd_relayd_packet_header(uint64_t handle, uint64_t number,
						       uint32_t size, uint32_t padding);
