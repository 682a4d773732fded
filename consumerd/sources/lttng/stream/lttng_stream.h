/* SPDX-License-Identifier: GPL-2.0-only */
/* A tap is one stream of an LTTng channel: a CPU's ring, or a trace's metadata. This is what the
 * two kinds share.
 *
 * Threads: control builds and frees a tap. In between, every call is for its drain thread, which
 *          control reaches with nd_channel_for_each_tap.
 * Lifetime: a tap that has ended ignores orders, so control can give them until it frees it. */
#pragma once

#include "consumerd/engine/snapshot_job.h"
#include "consumerd/engine/trace_chunk.h"

/* The place in a stream from which its packets go to another chunk. */
struct nd_pivot {
	struct cds_list_head link;
	struct nd_sink *sink; /* NULL for no chunk */
	uint64_t position;
	bool cuts; /* the session goes on without this stream */
};

/* One channel's snapshot. Each tap reports once. */
struct nd_snapshot {
	uint64_t packet_limit; /* 0 for all */
	struct nd_recall recall;
};

struct nd_tap {
	struct nd_stream stream;
	const struct nd_tap_ops *ops;
	struct nd_drain *drain;
	unsigned cpu;
	bool monitored, live;
	bool drained;			    /* all the time: it is monitored, or keeps history */
	uint64_t packet_size, packet_count; /* of its ring, where known */
	char *label;			    /* for messages */
	const char *name;		    /* of its files */
	struct nd_lineage *_Atomic lineage; /* a folder may set it, once */

	/* The drain thread's. */
	struct nd_watch watch;
	struct cds_list_head pivots;
	struct nd_snapshot *snapshot;
	bool orphaned;		 /* its session daemon has gone, or we are leaving it */
	struct nd_window window; /* of that */
	struct nd_task ended;	 /* posted to `control` */

	/* Control's. */
	struct nd_loop *control;
	struct nd_channel *channel;
	struct cds_list_head link;
	bool started;
	bool has_chunk;
	uint64_t chunk_id;	/* where it writes, once its pivots have passed */
	struct nd_pivot *order; /* prepared for the next call */
};

struct nd_tap_ops {
	/* `sink` may be NULL. On failure, the caller ends the tap. */
	int (*start)(struct nd_tap *tap, struct nd_sink *sink, struct nd_error *err);

	/* Takes `pivot`, and sets its position. */
	void (*rotate)(struct nd_tap *tap, struct nd_pivot *pivot);

	/* Writes `tap->snapshot` to `sink`, then closes that. */
	void (*take_snapshot)(struct nd_tap *tap, struct nd_sink *sink);

	/* True while a reader would miss something. Hurries what is left. */
	bool (*pending)(struct nd_tap *tap);

	/* No more will come: writes what is left, and ends. */
	void (*finish)(struct nd_tap *tap);

	/* Control's, once `ended` has run or if the tap never started. */
	void (*free)(struct nd_tap *tap);
};

struct nd_tap_place {
	struct nd_drain *drain;
	unsigned cpu;
	bool monitored, live;
	uint64_t session;
	const char *directory, *name;
};

/* For the two kinds. */

int nd_tap_init(struct nd_tap *tap, const struct nd_tap_ops *ops,
		const struct nd_source_ops *source, const struct nd_tap_place *place,
		unsigned depth, struct nd_error *err);
void nd_tap_deinit(struct nd_tap *tap);

struct nd_pivot *nd_tap_next_pivot(struct nd_tap *tap);
void nd_tap_pass_pivot(struct nd_tap *tap, struct nd_pivot *pivot);

/* Passes the remaining pivots, so that every chunk has its file, and ends the stream. */
void nd_tap_end(struct nd_tap *tap);

/* Its sinks for that chunk, present and to come, drop what they are given. */
void nd_tap_erase_chunk(struct nd_tap *tap, uint64_t chunk);

/* For nd_source_ops. */
void nd_tap_sink_closed(struct nd_stream *stream, bool whole);
void nd_tap_finish(struct nd_stream *stream);
void nd_tap_finished(struct nd_stream *stream);

/* Frees a pivot that was never passed, with its sink. Accepts NULL. */
void nd_pivot_abandon(struct nd_pivot *pivot);
