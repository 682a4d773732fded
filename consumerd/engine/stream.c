/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/stream.h"

#include <errno.h>
#include <stdlib.h>

/* After this many packets, the node's other streams have their turn. */
enum {
	PACKETS_PER_TURN = 16
};

static struct nd_packet *packet_at(const struct nd_stream *stream, uint64_t count)
{
	return &stream->packets[count % stream->depth];
}

static void release_done_packets(struct nd_stream *stream)
{
	while (nd_stream_in_flight(stream) > 0 && packet_at(stream, stream->released)->done)
		stream->source->release(stream, packet_at(stream, stream->released++));
}

static bool take_packet(struct nd_stream *stream)
{
	struct nd_packet *packet = packet_at(stream, stream->taken);

	if (stream->ending || nd_stream_in_flight(stream) == stream->depth)
		return false;
	*packet = (struct nd_packet){.stream = stream};
	if (!stream->source->take(stream, packet))
		return false;
	stream->taken++;
	packet->roomy = nd_stream_in_flight(stream) <= stream->depth / 4;
	stream->sink->ops->queue(stream->sink, packet);
	return true;
}

static void take_turn(struct nd_turn *turn)
{
	struct nd_stream *stream = ND_CONTAINER_OF(turn, struct nd_stream, turn);
	unsigned count = 0;

	release_done_packets(stream);
	while (count < PACKETS_PER_TURN && take_packet(stream))
		count++;
	if (count == PACKETS_PER_TURN)
		nd_stream_wake(stream);
	if (count > 0 && stream->sink)
		stream->sink->ops->commit(stream->sink);

	if (stream->ending && nd_stream_settled(stream)) {
		nd_loop_cancel_turn(&stream->turn);
		stream->source->finished(stream);
	}
}

int nd_stream_init(struct nd_stream *stream, const struct nd_source_ops *source,
		   struct nd_loop *loop, unsigned depth, struct nd_error *err)
{
	*stream = (struct nd_stream){
		.source = source,
		.loop = loop,
		.turn.run = take_turn,
		.packets = calloc(depth, sizeof(struct nd_packet)),
		.depth = depth,
	};
	return stream->packets ? 0 : nd_fail(err, -ENOMEM, "making a stream");
}

void nd_stream_deinit(struct nd_stream *stream)
{
	free(stream->packets);
	stream->packets = NULL;
}

void nd_stream_wake(struct nd_stream *stream)
{
	nd_loop_ask_turn(stream->loop, &stream->turn);
}

void nd_stream_switch_sink(struct nd_stream *stream, struct nd_sink *sink)
{
	struct nd_sink *old = stream->sink;

	stream->sink = sink;
	if (old) {
		stream->sinks_closing++;
		old->hurried = true;
		old->ops->close(old);
	}
	if (sink) {
		sink->stream = stream;
		sink->ops->start(sink);
	}
}

void nd_stream_hurry(struct nd_stream *stream)
{
	nd_stream_wake(stream);
	if (stream->sink && !stream->sink->hurried) {
		stream->sink->hurried = true;
		stream->sink->ops->commit(stream->sink);
	}
}

void nd_stream_relax(struct nd_stream *stream)
{
	if (stream->sink)
		stream->sink->hurried = false;
}

bool nd_stream_settled(const struct nd_stream *stream)
{
	return nd_stream_in_flight(stream) == 0 && stream->sinks_closing == 0 &&
	       (!stream->sink || stream->sink->ops->settled(stream->sink));
}

void nd_stream_end(struct nd_stream *stream)
{
	stream->ending = true;
	nd_stream_switch_sink(stream, NULL);
	nd_stream_wake(stream);
}

void nd_packet_done(struct nd_packet *packet, bool stored)
{
	struct nd_stream *stream = packet->stream;

	if (stored)
		atomic_fetch_add_explicit(&stream->stored_bytes, packet->size,
					  memory_order_relaxed);
	packet->done = true;
	packet->stored = stored;
	nd_stream_wake(stream);
}

void nd_sink_closed(struct nd_sink *sink, bool whole)
{
	struct nd_stream *stream = sink->stream;

	stream->sinks_closing--;
	stream->source->sink_closed(stream, whole);
	nd_stream_wake(stream);
}
