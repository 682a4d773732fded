/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/wire.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

enum command {
	ADD_STREAM = 1,
	SEND_METADATA = 6,
	CLOSE_STREAM = 7,
	DATA_PENDING = 8,
	QUIESCENT_CONTROL = 9,
	SEND_INDEX = 13,
	STREAMS_SENT = 16,
	RESET_METADATA = 17,
	ROTATE_STREAMS = 18,
	CREATE_TRACE_CHUNK = 19,
	CLOSE_TRACE_CHUNK = 20,
};

enum {
	SUCCESS = 10,
	ACTION_ARCHIVE = 0,
	ACTION_DELETE = 2,
};

static const char *const purposes[] = {
	[ADD_STREAM] = "add a stream",
	[CLOSE_STREAM] = "close a stream",
	[DATA_PENDING] = "say what it has written",
	[QUIESCENT_CONTROL] = "take metadata",
	[SEND_INDEX] = "take an index",
	[STREAMS_SENT] = "show streams to viewers",
	[RESET_METADATA] = "replace metadata",
	[ROTATE_STREAMS] = "rotate a stream",
	[CREATE_TRACE_CHUNK] = "create a trace chunk",
	[CLOSE_TRACE_CHUNK] = "close a trace chunk",
};

static void store(uint8_t *bytes, uint64_t value, size_t size)
{
	for (; size > 0; value >>= 8)
		bytes[--size] = (uint8_t)value;
}

static uint64_t load(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[i];
	return value;
}

static uint8_t *extend(struct nd_relayd_message *message, size_t size)
{
	assert(size <= sizeof(message->bytes) - message->size);
	message->size += size;
	return message->bytes + message->size - size;
}

static void put(struct nd_relayd_message *message, uint64_t value, size_t size)
{
	store(extend(message, size), value, size);
}

static void put_text(struct nd_relayd_message *message, const char *text, size_t size)
{
	memcpy(extend(message, size), text, size);
}

static void begin(struct nd_relayd_message *message, enum command command, size_t payload_size)
{
	put(message, 0, 8);
	put(message, payload_size, 8);
	put(message, command, 4);
	put(message, 0, 4);
	if (command == SEND_METADATA)
		return;
	assert(message->asked_count < ND_ARRAY_SIZE(message->asked));
	message->asked[message->asked_count++] = command;
}

void nd_relayd_message_clear(struct nd_relayd_message *message)
{
	message->size = message->text_size = message->text_at = message->asked_count = 0;
}

void nd_relayd_put_add_stream(struct nd_relayd_message *message,
			      const struct nd_relayd_stream_facts *stream, uint64_t chunk)
{
	size_t name_size = strlen(stream->name) + 1, path_size = strlen(stream->path) + 1;

	begin(message, ADD_STREAM, 32 + name_size + path_size);
	put(message, name_size, 4);
	put(message, path_size, 4);
	put(message, stream->file_size_limit, 8);
	put(message, stream->file_count_limit, 8);
	put(message, chunk, 8);
	put_text(message, stream->name, name_size);
	put_text(message, stream->path, path_size);
}

void nd_relayd_put_streams_sent(struct nd_relayd_message *message)
{
	begin(message, STREAMS_SENT, 0);
}

static void put_pair(struct nd_relayd_message *message, enum command command, uint64_t handle,
		     uint64_t value)
{
	begin(message, command, 16);
	put(message, handle, 8);
	put(message, value, 8);
}

/* With no packet, the last one's number wraps to the protocol's "none". */
void nd_relayd_put_close_stream(struct nd_relayd_message *message, uint64_t handle, uint64_t count)
{
	put_pair(message, CLOSE_STREAM, handle, count - 1);
}

void nd_relayd_put_data_pending(struct nd_relayd_message *message, uint64_t handle, uint64_t count)
{
	put_pair(message, DATA_PENDING, handle, count - 1);
}

void nd_relayd_put_reset_metadata(struct nd_relayd_message *message, uint64_t handle,
				  uint64_t version)
{
	put_pair(message, RESET_METADATA, handle, version);
}

void nd_relayd_put_index(struct nd_relayd_message *message, uint64_t handle, uint64_t number,
			 const struct nd_relayd_index *index)
{
	const struct nd_packet_facts *facts = &index->facts;
	const uint64_t fields[] = {
		handle,		 number,	  index->size * 8,  facts->content_bits,
		facts->begin,	 facts->end,	  facts->discarded, facts->stream_class,
		facts->instance, facts->sequence,
	};

	begin(message, SEND_INDEX, sizeof(fields));
	for (size_t i = 0; i < ND_ARRAY_SIZE(fields); i++)
		put(message, fields[i], 8);
}

void nd_relayd_put_create_chunk(struct nd_relayd_message *message,
				const struct nd_chunk_facts *chunk)
{
	size_t name_size = *chunk->name ? strlen(chunk->name) + 1 : 0;

	begin(message, CREATE_TRACE_CHUNK, 20 + name_size);
	put(message, chunk->id, 8);
	put(message, chunk->created, 8);
	put(message, name_size, 4);
	put_text(message, chunk->name, name_size);
}

void nd_relayd_put_close_chunk(struct nd_relayd_message *message, uint64_t chunk,
			       struct nd_chunk_end end)
{
	begin(message, CLOSE_TRACE_CHUNK, 21);
	put(message, chunk, 8);
	put(message, end.time, 8);
	put(message, end.action != ND_CHUNK_STAYS, 1);
	put(message, end.action == ND_CHUNK_ERASED ? ACTION_DELETE : ACTION_ARCHIVE, 4);
}

void nd_relayd_put_rotate(struct nd_relayd_message *message, uint64_t handle, const uint64_t *chunk,
			  uint64_t rotate_position)
{
	begin(message, ROTATE_STREAMS, 36);
	put(message, 1, 4);
	put(message, chunk != NULL, 1);
	put(message, 0, 7);
	put(message, chunk ? *chunk : 0, 8);
	put(message, handle, 8);
	put(message, rotate_position, 8);
}

void nd_relayd_put_metadata(struct nd_relayd_message *message, uint64_t handle, const uint8_t *text,
			    size_t size)
{
	begin(message, SEND_METADATA, 12 + size);
	put(message, handle, 8);
	put(message, 0, 4);
	message->text = text;
	message->text_size = size;
	message->text_at = message->size;

	begin(message, QUIESCENT_CONTROL, 8);
	put(message, handle, 8);
}

static ssize_t take_location(const uint8_t *bytes, size_t size, char *location,
			     struct nd_error *err)
{
	if (size < 8)
		return 0;

	size_t length = load(bytes + 4, 4);
	if (length >= PATH_MAX)
		return nd_reject(err, -EBADMSG, "it names a trace chunk with %zu bytes", length);
	if (size < 8 + length)
		return 0;
	memcpy(location, bytes + 8, length);
	location[length] = '\0';
	return (ssize_t)(8 + length);
}

static ssize_t decode_reply(enum command command, const uint8_t *bytes, size_t size,
			    struct nd_relayd_answer *answer, struct nd_error *err)
{
	size_t status_at = command == ADD_STREAM ? 8 : 0;

	if (size < status_at + 4)
		return 0;

	int32_t status = (int32_t)load(bytes + status_at, 4);
	if (command == DATA_PENDING ? status != 0 && status != 1 : status != SUCCESS)
		return nd_reject(err, -EREMOTEIO, "it refused to %s, with status %d",
				 purposes[command], status);
	if (command == CLOSE_TRACE_CHUNK)
		return take_location(bytes, size, answer->location, err);
	if (command == ADD_STREAM)
		answer->handle = load(bytes, 8);
	if (command == DATA_PENDING)
		answer->pending = status;
	return (ssize_t)(status_at + 4);
}

ssize_t nd_relayd_take_reply(const struct nd_relayd_message *message, const uint8_t *bytes,
			     size_t size, struct nd_relayd_answer *answer, struct nd_error *err)
{
	ssize_t taken = decode_reply(message->asked[answer->count], bytes, size, answer, err);

	answer->count += taken > 0;
	return taken;
}

struct nd_relayd_packet_header nd_relayd_packet_header(uint64_t handle, uint64_t number,
						       uint32_t size, uint32_t padding)
{
	struct nd_relayd_packet_header header = {0};

	store(header.bytes + 8, handle, 8);
	store(header.bytes + 16, number, 8);
	store(header.bytes + 24, size, 4);
	store(header.bytes + 28, padding, 4);
	return header;
}
