/* SPDX-License-Identifier: GPL-2.0-only */
/* One buffer on its way to a sink. The stream takes packets from its source, keeps up to `depth` of
 * them in flight, and gives them back in the order it took them.
 *
 * Threads: any thread builds it; after that only its drain thread touches it, so it has no lock.
 * Lifetime: until `finished`, which follows the last completion that points at it. */
#pragma once

#include "consumerd/engine/sink.h"

struct nd_stream;

struct nd_source_ops {
	/* Fills in the next packet, if there is one and the stream has a sink. Never waits. This is
	 * also where a source switches sinks or ends, as it knows which packet comes next. */
	bool (*take)(struct nd_stream *stream, struct nd_packet *packet);

	void (*release)(struct nd_stream *stream, struct nd_packet *packet);
	void (*sink_closed)(struct nd_stream *stream, bool whole);
	void (*finished)(struct nd_stream *stream); /* may free the stream */
};

struct nd_stream {
	const struct nd_source_ops *source;
	struct nd_loop *loop;
	struct nd_sink *sink; /* NULL while there is nowhere to write */
	unsigned sinks_closing;
	struct nd_turn turn;
	bool ending;

	struct nd_packet *packets;
	unsigned depth;
	uint64_t taken, released; /* packets so far */

	_Atomic uint64_t stored_bytes; /* any thread may read it */
};

int nd_stream_init(struct nd_stream *stream, const struct nd_source_ops *source,
		   struct nd_loop *loop, unsigned depth, struct nd_error *err);
void nd_stream_deinit(struct nd_stream *stream);

/* The source may have packets. */
void nd_stream_wake(struct nd_stream *stream);

/* Closes the present sink behind the packets it has. Later ones go to `sink`, which may be NULL. */
void nd_stream_switch_sink(struct nd_stream *stream, struct nd_sink *sink);

/* Hurries the present sink, until nd_stream_relax or a switch. */
void nd_stream_hurry(struct nd_stream *stream);
void nd_stream_relax(struct nd_stream *stream);

/* True if a reader would find every packet taken so far. */
bool nd_stream_settled(const struct nd_stream *stream);

/* Takes no more packets, closes the sink, and finishes. */
void nd_stream_end(struct nd_stream *stream);

static inline unsigned nd_stream_in_flight(const struct nd_stream *stream)
{
	return (unsigned)(stream->taken - stream->released);
}
