/* SPDX-License-Identifier: GPL-2.0-only */
/* One stream of an LTTng channel: a CPU's ring, or a trace's metadata. This is what the two kinds
 * share.
 *
 * Threads: control builds and frees a stream. In between, every call is for its drain thread, which
 * control reaches with nd_channel_for_each_stream.
 * Lifetime: a stream that has ended ignores commands, so control can give them until it frees
 * it. */
#pragma once

#include "consumerd/engine/remote.h"
#include "consumerd/engine/snapshot_job.h"

/* A slot for the stretch of a stream that goes to one chunk, until that sink has closed. */
struct nd_stream_part {
	uint64_t chunk;		     /* the id of its slot */
	uint64_t begins_at, ends_at; /* positions; metadata has none */
	uint64_t ended_by;	     /* a command; 0 while the stream stays */
	bool cuts;
	bool is_left; /* its sink is closing */
};

/* How the slot of either kind of stream begins. */
struct nd_stream_slot {
	_Atomic uint64_t moved_by; /* the last command that started or rotated it */
	atomic_uint crashes;	   /* of engines, one after another, while they worked on it */
	unsigned crashes_seen;
};

enum nd_rest_step {
	ND_REST_CATCH_UP, /* it stores what it has now, and goes on meanwhile */
	ND_REST_PAUSE,	  /* it takes no more, and its sink settles */
};

/* The place in a stream from which its packets go to another chunk. */
struct nd_rotation {
	struct cds_list_head link;
	struct nd_sink *sink; /* NULL for no chunk */
	uint64_t position;
	bool cuts; /* the session goes on without this stream */
	uint64_t command;
	struct nd_stream_part *ended; /* the part before it, or NULL */
};

/* One channel's snapshot. Each stream reports once. */
struct nd_snapshot {
	uint64_t packet_limit; /* 0 for all */
	struct nd_snapshot_job job;
};

struct nd_lttng_stream {
	struct nd_stream base;
	const struct nd_lttng_stream_ops *ops;
	struct nd_stream_slot *slot;
	struct nd_drain *drain;
	unsigned cpu;
	bool monitored, live;
	bool drained;			    /* all the time: it is monitored, or keeps history */
	uint64_t packet_size, packet_count; /* of its ring, where known */
	char *label;			    /* for messages */
	const char *name;		    /* of its files */
	struct nd_remote_stream *_Atomic remote; /* a trace chunk may set it, once */

	/* The drain thread's. */
	struct nd_watch watch;
	struct cds_list_head rotations;
	struct nd_stream_part *part;	/* the last, unless a rotation ends it */
	struct cds_list_head inherited; /* packets, until it resumes */
	struct nd_snapshot *snapshot;
	bool orphaned;		 /* its session daemon has gone, or we are leaving it */
	struct nd_window window; /* of `snapshot` */
	struct nd_task ended;	 /* posted to `control` */

	/* Control's. */
	struct nd_loop *control;
	struct nd_channel *channel;
	struct cds_list_head link;
	bool started;
	bool has_chunk;
	uint64_t chunk_id;	      /* where it writes, once its rotations have passed */
	struct nd_rotation *prepared; /* for the next start, rotation or snapshot */
};

struct nd_lttng_stream_ops {
	/* `sink` may be NULL. On failure, the caller ends the stream. */
	int (*start)(struct nd_lttng_stream *stream, struct nd_sink *sink, struct nd_error *err);

	/* After a `start` without a sink: goes on from where an earlier engine left it. Its parts
	 * are among its rotations. */
	void (*resume)(struct nd_lttng_stream *stream);

	/* Called until it returns true. `stores_all` is as for nd_connection_come_to_rest. */
	bool (*rest)(struct nd_lttng_stream *stream, enum nd_rest_step step, bool stores_all);

	/* Takes `rotation`, and sets its position. */
	void (*rotate)(struct nd_lttng_stream *stream, struct nd_rotation *rotation);

	/* Writes `stream->snapshot` to `sink`, then closes that. */
	void (*take_snapshot)(struct nd_lttng_stream *stream, struct nd_sink *sink);

	/* True while a reader would miss something. Requests a flush of what is left. */
	bool (*pending)(struct nd_lttng_stream *stream);

	/* No more will come: writes what is left, and ends. */
	void (*finish)(struct nd_lttng_stream *stream);

	/* Control's, once `ended` has run or if the stream never started. */
	void (*free)(struct nd_lttng_stream *stream);
};

struct nd_lttng_stream_place {
	struct nd_drain *drain;
	unsigned cpu;
	bool monitored, live;
	uint64_t session;
	const char *directory, *name;
	struct nd_slot_parent kept;
};

/* For the two kinds. */

int nd_lttng_stream_init(struct nd_lttng_stream *stream, const struct nd_lttng_stream_ops *ops,
			 const struct nd_source_ops *source,
			 const struct nd_lttng_stream_place *place, unsigned depth,
			 size_t slot_size, struct nd_error *err);
void nd_lttng_stream_deinit(struct nd_lttng_stream *stream);

/* Once its position is known, and before it is passed: tells the next engine of it. */
void nd_lttng_stream_note_rotation(struct nd_lttng_stream *stream, struct nd_rotation *rotation);

/* True if the stream has a relay, and that is saved; or if it has none. */
bool nd_lttng_stream_save_remote(struct nd_lttng_stream *stream);

struct nd_rotation *nd_lttng_stream_next_rotation(struct nd_lttng_stream *stream);
void nd_lttng_stream_pass_rotation(struct nd_lttng_stream *stream, struct nd_rotation *rotation);

/* Passes the remaining rotations, so that every chunk has its file, and ends the stream. */
void nd_lttng_stream_end(struct nd_lttng_stream *stream);

/* Its sinks for that chunk, present and to come, drop what they are given. */
void nd_lttng_stream_erase_chunk(struct nd_lttng_stream *stream, uint64_t chunk);

/* For nd_source_ops. */
void nd_lttng_stream_sink_closed(struct nd_stream *base, bool whole);
void nd_lttng_stream_finish(struct nd_stream *base);
void nd_lttng_stream_finished(struct nd_stream *base);

/* Frees a rotation that was never passed, with its sink. Accepts NULL. */
void nd_rotation_abandon(struct nd_rotation *rotation);
