/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of a data stream, for the files that make it up. */
#pragma once

#include "consumerd/sources/lttng/stall/watch.h"
#include "consumerd/sources/lttng/stream/batching.h"
#include "consumerd/sources/lttng/stream/closing_packet.h"
#include "consumerd/sources/lttng/stream/data_stream.h"
#include "consumerd/sources/lttng/stream/given_up.h"
#include "consumerd/sources/lttng/stream/live.h"

enum {
	USUAL_PACKET_COUNT = 4 /* where the tracer does not say */
};

/* What the stream knows of its session. */
enum tracing_state {
	TRACING_ACTIVE,
	TRACING_STOPPING, /* somebody waits for its data, until the next start */
	TRACING_STOPPED,  /* it has also stamped its last packet, and may stamp no other */
};

enum data_phase {
	PHASE_DRAINING,
	PHASE_FINISHING, /* it stores what lies before `last_end`, and then ends */
};

/* The events that change those two states, in nd_data_stream_note. */
enum data_event {
	DATA_AWAITED,
	DATA_LAST_PACKET_STAMPED,
	DATA_CLEARED,
	DATA_RESTARTED,
	DATA_TOLD_TO_FINISH,
};

/* What the next engine needs of it, besides its parts. */
struct data_slot {
	struct nd_stream_slot stream;
	uint64_t cursor;
	uint64_t oldest_held; /* or else the cursor; not past a packet in a reserve that is not kept
			       */
	uint64_t last_discarded, added_discards, uncounted_losses;
	struct nd_loss_tracker losses;
	uint64_t lost_packets, stored_bytes, stored_time, clear_end;
	enum tracing_state tracing;
	bool drained, chunk_dated, failed;
};

struct data_stream {
	struct nd_lttng_stream stream;
	struct nd_ring_reader reader;
	struct nd_stall_watch stalls;
	struct nd_given_up given_up;
	struct nd_flow *flow;

	enum tracing_state tracing;
	enum data_phase phase;
	bool writers_gone;
	bool per_process;
	bool chunk_dated;  /* a packet was begun within the newest chunk */
	bool loss_checked; /* since it was last awaited */
	uint64_t last_end; /* of a snapshot, or of the stream once it is finishing */

	uint64_t next_sequence;		    /* in a snapshot straight from the ring */
	struct nd_closing_packet closing;   /* likewise */
	uint64_t blocked_at, blocked_since; /* a position, and a time */

	struct nd_timer look;
	uint64_t look_interval; /* 0 while the signals are enough */
	uint64_t end_at_look;

	struct nd_batching batching; /* all zero if it never waits */

	struct nd_timer switch_timer;
	uint64_t switch_period;

	struct nd_timer reclaim_timer;
	uint64_t reclaim_age; /* 0 without one */

	/* With history. Each waits for the reader to get to a position. */
	struct nd_history_request request; /* without a sink if there is none */
	uint64_t request_end;
	uint64_t clear_end; /* 0 if there is none */

	/* After a restart. */
	uint64_t taken_earlier;	  /* no earlier engine took a packet from here on */
	uint64_t inherited_until; /* those before this came with the reserve */
	uint64_t lost_earlier;	  /* packets */

	/* Before one. */
	enum {
		REST_NOT_ASKED,
		REST_CATCHING_UP,
		REST_PAUSED
	} rest;
	uint64_t rest_end;     /* of the packets that it is to store first */
	uint64_t stored_until; /* in the present sink */
	uint64_t stored_time;  /* the end of the last packet that was stored */

	struct nd_live live;
	struct nd_timer live_timer;
	uint64_t live_period;
};

static inline struct data_stream *data_of(struct nd_lttng_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct data_stream, stream);
}

static inline struct data_stream *data_of_base(struct nd_stream *base)
{
	return ND_CONTAINER_OF(base, struct data_stream, stream.base);
}

static inline bool has_ended(const struct data_stream *data)
{
	return data->stream.base.ending;
}

static inline bool is_urgent(struct data_stream *data)
{
	return data->tracing != TRACING_ACTIVE || data->phase == PHASE_FINISHING ||
	       data->stream.snapshot || data->request.sink ||
	       nd_lttng_stream_next_rotation(&data->stream);
}

static inline uint64_t nd_data_stream_lost_packets(const struct data_stream *data)
{
	uint64_t lost = data->lost_earlier;

	for (size_t cause = 0; cause < ND_CAUSE_COUNT; cause++)
		lost += data->stream.base.tally.lost[cause].packets;
	return lost;
}

/* data_stream.c */
void nd_data_stream_note(struct data_stream *data, enum data_event event);

/* data_source.c */
extern const struct nd_source_ops nd_data_stream_source;
void nd_data_stream_update_urgency(struct data_stream *data);
bool nd_data_stream_flush(struct data_stream *data, bool even_if_empty);
void nd_data_stream_look_again(struct nd_timer *timer);
bool nd_data_stream_reveal_loss(struct data_stream *data);
void nd_data_stream_pass_rotations(struct data_stream *data);
bool nd_data_stream_has_packet(struct data_stream *data);
void nd_data_stream_finish(struct nd_lttng_stream *stream);

/* data_restart.c: leaving the stream to another engine, and taking it over */
void nd_data_stream_save(struct data_stream *data, const struct nd_packet *taken); /* or NULL */
void nd_data_stream_go_on(struct nd_lttng_stream *stream);
bool nd_data_stream_is_repeat(const struct data_stream *data, const struct nd_packet *packet);
bool nd_data_stream_rest(struct nd_lttng_stream *stream, enum nd_rest_step step, bool stores_all);

/* data_history.c: a snapshot session's ring under the flight recorder */
bool nd_data_stream_can_keep_history(struct data_stream *data);
void nd_data_stream_write_history(struct data_stream *data, struct nd_sink *sink);
void nd_data_stream_serve_history(struct data_stream *data);
