/* SPDX-License-Identifier: GPL-2.0-only */
/* One stream on lttng-relayd, from chunk to chunk. It serves its oldest sink, and has one request
 * under way at a time.
 *
 * lttng-relayd crashes on a packet that overtakes the rotation before it, and nothing orders the
 * connections. So a stream only moves on once all that it sent is confirmed as written, and only
 * sends again once the move has been answered.
 *
 * Threads: the session's opener makes it; after that, its stream's drain thread.
 * Lifetime: it frees itself once it is released and lttng-relayd has closed the stream. */
#pragma once

#include "consumerd/engine/remote.h"
#include "consumerd/sinks/relayd/sink.h"

enum {
	ND_RELAYD_WAITING_INDEXES = 4 * ND_RELAYD_INDEXES_PER_MESSAGE,

	/* A size limit with no count makes lttng-relayd divide by zero. It keeps a record for each
	 * file that the count allows. */
	ND_RELAYD_UNLIMITED_FILES = 65536,
};

/* A stream at rest, for the next engine. */
struct nd_relayd_stream_slot {
	bool is_saved, has_handle, has_been_added, is_in_chunk;
	uint64_t handle, sent, rotate_position, metadata_version, file_size, file_count;
};

struct nd_relayd_stream {
	struct nd_remote_stream remote;
	struct nd_relayd_session *session;
	struct nd_relayd_data *data;
	struct nd_disk_queue *disk_queue;
	struct nd_relayd_stream_slot *slot;
	bool has_had_sink;
	bool is_in_first_chunk; /* as an earlier engine left it */
	struct nd_relayd_stream_facts facts;
	enum nd_content content;
	bool live;
	uint64_t lingers_since; /* 0 unless a live stream waits to leave its last chunk */
	bool has_marked_end;	/* so it sends no more beacons until it has another chunk */

	struct nd_relayd_sender sender;
	struct cds_list_head sinks; /* oldest first */
	struct nd_task release;
	bool joined, ending, released;

	/* Where it is on lttng-relayd. */
	bool has_handle, has_been_added;
	uint64_t handle;
	struct nd_relayd_chunk *chunk; /* NULL for none */
	uint64_t rotate_position;      /* the tracer's number for the packet after the last */
	uint64_t metadata_version;
	uint64_t file_size, file_count;

	struct nd_relayd_item item;
	void (*answered)(struct nd_relayd_stream *stream); /* set while `item` is under way */

	/* Counts of packets. None of the first four exceeds the one before. */
	uint64_t sent, indexed, queried, confirmed;
	uint64_t described;
	uint64_t sent_earlier;					   /* by other engines */
	size_t sent_of_next;					   /* bytes, with the header */
	struct nd_relayd_index indexes[ND_RELAYD_WAITING_INDEXES]; /* a ring, by packet number */
	struct nd_relayd_index beacon;
	bool has_beacon;

	struct nd_timer timer;
	bool report_due;
	uint64_t flush_delay, waiting_since;
	uint64_t queried_at, next_query_at;

	/* Once the session has failed. */
	uint64_t unlogged_packets, unlogged_bytes;
};

int nd_relayd_stream_new(struct nd_relayd_stream **stream, struct nd_relayd_chunk *chunk,
			 const struct nd_sink_request *request, struct nd_error *err);

void nd_relayd_stream_add_sink(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink);

/* The first sends what it can at once; both leave the rest to the stream's turn. */
void nd_relayd_stream_commit(struct nd_relayd_stream *stream);
void nd_relayd_stream_wake(struct nd_relayd_stream *stream);

/* True once every packet given to the sink is confirmed, or dropped and logged. */
bool nd_relayd_stream_has_stored(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink);

/* Private to the files that implement a stream. */

/* The oldest sink, or NULL. */
static inline struct nd_relayd_sink *nd_relayd_stream_sink(struct nd_relayd_stream *stream)
{
	return ND_FIRST(&stream->sinks, struct nd_relayd_sink, link);
}

/* NULL if the sink has none. */
static inline struct nd_packet *nd_relayd_next_packet(struct nd_relayd_sink *sink)
{
	return ND_FIRST(&sink->packets, struct nd_packet, link);
}

/* packets.c */
bool nd_relayd_stream_can_send(struct nd_relayd_stream *stream);
ssize_t nd_relayd_stream_send(struct nd_relayd_sender *sender, int socket);
void nd_relayd_stream_packet_sent(struct nd_relayd_stream *stream, struct nd_packet *packet);

/* requests.c: submits the request that is due, if any. None may be under way. */
void nd_relayd_stream_submit_next(struct nd_relayd_stream *stream);

/* losses.c */
void nd_relayd_stream_give_up(struct nd_relayd_stream *stream);
void nd_relayd_stream_drop_cleared(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink);
void nd_relayd_stream_log_losses(struct nd_relayd_stream *stream);
