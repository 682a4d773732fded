/* SPDX-License-Identifier: GPL-2.0-only */
/* A data stream, which drains one CPU's ring. The rules of lttng_stream.h apply. */
#pragma once

#include "consumerd/sources/lttng/stream/flow.h"
#include "consumerd/sources/lttng/stream/lttng_stream.h"
#include "consumerd/sources/lttng/stream/ring.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_losses {
	uint64_t events; /* a packet whose events could not be counted counts as one */
	uint64_t packets;
};

/* Takes `ring`, on failure too. */
int nd_data_stream_new(struct nd_lttng_stream **stream, const struct nd_lttng_stream_place *place,
		       struct nd_ring *ring, const struct nd_channel_settings *settings,
		       struct nd_flow *flow, struct nd_error *err);

/* Tracing has stopped: ends the stream with a packet, and stamps no other until it resumes. */
void nd_data_stream_quiesce(struct nd_lttng_stream *stream);
void nd_data_stream_resume(struct nd_lttng_stream *stream);

/* Tracing starts: dates the beginning of later snapshots. */
void nd_data_stream_mark_start(struct nd_lttng_stream *stream);

/* What was recorded so far reaches no later chunk or snapshot. */
void nd_data_stream_clear(struct nd_lttng_stream *stream);

/* The channel is gone. The stream finishes once its writers are. */
void nd_data_stream_expect_end(struct nd_lttng_stream *stream);

/* Its ring may have stalled, which it would not signal. */
void nd_data_stream_look_for_stall(struct nd_lttng_stream *stream);

/* Any thread may ask whether a writer is inside an event. Once it has exited, say so. */
bool nd_data_stream_is_held_by(struct nd_lttng_stream *stream, uint32_t writer);
void nd_data_stream_note_exit(struct nd_lttng_stream *stream, uint32_t writer);

/* For user space. See `reclaim` and `count_reclaimed` in ring.h. */
void nd_data_stream_reclaim(struct nd_lttng_stream *stream, uint64_t age, bool only_consumed);
void nd_data_stream_count_reclaimed(struct nd_lttng_stream *stream, struct nd_memory_entry *entry);

void nd_data_stream_add_losses(struct nd_lttng_stream *stream, struct nd_losses *total);

/* Any thread may ask this. If it is true, any thread may also call nd_data_stream_positions. */
bool nd_data_stream_shares_positions(struct nd_lttng_stream *stream);

/* Zeros for a ring that cannot be trusted. */
struct nd_ring_positions nd_data_stream_positions(struct nd_lttng_stream *stream);
