/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/byte_source.h"

#include "common/cleanup.h"

#include <errno.h>
#include <string.h>

#define MAX_BUFFER (256 * ND_KIB) /* which the smallest reserve of a collector has room for */

enum {
	DEPTH = 32
};

struct buffer {
	struct cds_list_head link;
	struct nd_byte_source *source;
	size_t size;
	uint8_t bytes[];
};

struct nd_byte_source {
	struct nd_stream stream;
	struct nd_sink *sink; /* until it starts */
	struct cds_list_head waiting;
	bool closing;
	uint64_t added_bytes; /* used by the supplying thread only */
};

static struct nd_byte_source *source_of(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct nd_byte_source, stream);
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct nd_byte_source *source = source_of(stream);

	if (cds_list_empty(&source->waiting)) {
		if (source->closing)
			nd_stream_end(stream);
		return false;
	}

	struct buffer *buffer = cds_list_first_entry(&source->waiting, struct buffer, link);
	cds_list_del(&buffer->link);
	packet->data = buffer->bytes;
	packet->size = buffer->size;
	packet->copy = buffer;
	return true;
}

static void release(struct nd_stream *stream, struct nd_packet *packet)
{
}

static void sink_closed(struct nd_stream *stream, bool whole)
{
}

static void finished(struct nd_stream *stream)
{
	nd_stream_deinit(stream);
	free(source_of(stream));
}

static void start(void *argument)
{
	struct nd_byte_source *source = argument;

	nd_stream_start(&source->stream, source->sink);
}

struct nd_byte_source *nd_byte_source_start(struct nd_drain *drain, struct nd_sink *sink,
					    struct nd_error *err)
{
	static const struct nd_source_ops source_ops = {
		.take = take, .release = release, .sink_closed = sink_closed, .finished = finished};
	ND_CLEANUP(nd_freep) struct nd_byte_source *source = malloc(sizeof(*source));

	if (!source) {
		nd_fail(err, -ENOMEM, "making a stream");
		return NULL;
	}
	*source = (struct nd_byte_source){.sink = sink,
					  .waiting = CDS_LIST_HEAD_INIT(source->waiting)};
	if (nd_stream_init(&source->stream, &source_ops, nd_drain_home(drain), DEPTH, err) < 0)
		return NULL;
	nd_loop_call(nd_drain_loop(drain), start, source);
	return ND_TAKE(source);
}

static void add(void *argument)
{
	struct buffer *buffer = argument;

	cds_list_add_tail(&buffer->link, &buffer->source->waiting);
	nd_stream_wake(&buffer->source->stream);
}

int nd_byte_source_add(struct nd_byte_source *source, const void *bytes, size_t size,
		       struct nd_error *err)
{
	for (size_t done = 0, part; done < size; done += part) {
		part = MIN(size - done, MAX_BUFFER);

		struct buffer *buffer = malloc(sizeof(*buffer) + part);
		if (!buffer)
			return nd_fail(err, -ENOMEM, "copying a description");
		*buffer = (struct buffer){.source = source, .size = part};
		memcpy(buffer->bytes, (const uint8_t *)bytes + done, part);
		source->added_bytes += part;
		nd_loop_call(source->stream.loop, add, buffer);
	}
	return 0;
}

static void close_source(void *argument)
{
	struct nd_byte_source *source = argument;

	source->closing = true;
	nd_stream_request_flush(&source->stream);
}

void nd_byte_source_close_without_deadline(struct nd_byte_source *source)
{
	nd_loop_call(source->stream.loop, close_source, source);
}

static void close_by_deadline(void *argument)
{
	struct nd_byte_source *source = argument;

	nd_stream_set_deadline(&source->stream);
	close_source(source);
}

void nd_byte_source_close(struct nd_byte_source *source)
{
	nd_loop_call(source->stream.loop, close_by_deadline, source);
}

bool nd_byte_source_is_stored(struct nd_byte_source *source)
{
	return source->stream.stored_bytes == source->added_bytes;
}
