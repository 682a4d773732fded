/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of a file sink, for the files that make it up.
 *
 * A file is whole packets up to `stored`, and the write in flight goes on to `started`. Blocks may
 * be allocated past its end, up to `extent`. Readers refuse a whole trace for part of a packet, so
 * the file is cut back to `stored` after a failed write. That also frees the blocks, and is done
 * when it is idle and before it is reported as settled.
 *
 * Every event ends in nd_file_sink_advance, which starts whatever the state then allows. */
#pragma once

#include "consumerd/sinks/file/file_ops.h"
#include "consumerd/sinks/file/file_sink.h"

enum {
	ND_INDEX_BATCH = 128,
	ND_INDEX_CAPACITY = 2 * ND_INDEX_BATCH,
	ND_FILE_WRITE_PARTS = 256,
};

struct nd_file_sink {
	struct nd_sink sink;
	struct nd_loop *loop;
	struct nd_file_place place;
	struct nd_file_series *first_series;
	uint64_t size_limit, count_limit;

	struct nd_trace_file
		file; /* the worker's, while it does file operations in the foreground */
	uint64_t stored, started, extent, evicted;
	uint64_t partial; /* of `stored`: the first parts of a packet whose last has yet to come */
	uint64_t next_number;
	bool file_wanted;    /* even with no packet for it */
	bool growth_refused; /* until the next tick */
	bool trim_failed;    /* so there may be a tail, whatever `extent` says */

	struct cds_list_head waiting, writing; /* packets, oldest first */
	unsigned writing_count;
	struct nd_write write;
	bool writes_from_reserve; /* the write's packets were parked before it began */
	size_t partly_written;	  /* of the first of them, by earlier writes */

	struct nd_job job;
	struct nd_file_ops file_ops;
	unsigned file_ops_owed; /* after a failed write, before any other */

	struct nd_timer tick;
	uint64_t bytes_this_tick, bytes_last_tick;
	bool ticked, idle;

	bool failing;	    /* since the failure was logged */
	bool backing_off;   /* until the next tick */
	bool damaged;	    /* something is missing for good */
	bool misses_bytes;  /* that were counted as stored */
	bool has_torn_file; /* for `recover` to cut back */
	bool closing, owes_ending;
	struct nd_ending ending;		       /* as far as its packets decide it */
	uint64_t last_dropped;			       /* the latest end of a dropped packet */
	uint64_t unreported_packets, unreported_bytes; /* dropped */
	uint64_t unrecorded_packets; /* dropped, and their events are being counted */
	struct nd_turn turn;

	unsigned routes_seen, moves, rescues;
	bool move_refused, move_due; /* one that could not begin is due again at each tick */
	struct nd_file_move {
		struct nd_file_series *series; /* NULL unless a move is under way */
		struct nd_disk_queue *disk_queue;
		dev_t device;
	} move;

	struct nd_journal journal;
	bool journal_wanted, journal_stuck;

	struct nd_durability *durability; /* NULL unless a collector answers for its packets */
	struct nd_timer next_sync;

	size_t entry_count;
	struct nd_index_entry entries[ND_INDEX_CAPACITY];
	struct iovec parts[ND_FILE_WRITE_PARTS];
};

static inline struct nd_file_sink *nd_file_sink_of(const struct nd_sink *sink)
{
	return ND_CONTAINER_OF(sink, struct nd_file_sink, sink);
}

static inline struct nd_packet *nd_first_packet(struct cds_list_head *packets)
{
	return cds_list_empty(packets) ? NULL
				       : cds_list_first_entry(packets, struct nd_packet, link);
}

static inline bool nd_file_sink_has_packets(struct nd_file_sink *sink)
{
	return sink->writing_count > 0 || nd_first_packet(&sink->waiting);
}

static inline bool nd_file_sink_may_try(struct nd_file_sink *sink)
{
	return !sink->backing_off || sink->sink.gives_up ||
	       (sink->sink.flush_requested && !nd_file_sink_has_packets(sink));
}

/* file_sink.c. The first may free the sink. */
void nd_file_sink_advance(struct nd_file_sink *sink);
void nd_file_sink_drop(struct nd_file_sink *sink, struct nd_packet *packet, enum nd_cause cause);
void nd_file_sink_back_off(struct nd_file_sink *sink, const struct nd_error *err);
void nd_file_sink_cannot_store(struct nd_file_sink *sink, const struct nd_error *err);

/* writes.c */
bool nd_file_sink_needs_new_file(const struct nd_file_sink *sink, const struct nd_packet *packet);
void nd_file_sink_start_writes(struct nd_file_sink *sink);

/* upkeep.c */
void nd_file_sink_start_file_ops(struct nd_file_sink *sink);
void nd_file_sink_note_new_file(struct nd_file_sink *sink);

/* durability.c. They do nothing for a sink without. */
bool nd_file_sink_owes_sync(const struct nd_file_sink *sink);
unsigned nd_file_sink_add_sync(struct nd_file_sink *sink, unsigned ops);
void nd_file_sink_forget_partial(struct nd_file_sink *sink);
void nd_file_sink_note_sync(struct nd_file_sink *sink);
void nd_file_sink_break_promise(struct nd_file_sink *sink, const struct nd_error *err);

/* moves.c */

/* The series for its `moves`th move. NULL without memory. */
struct nd_file_series *nd_file_sink_add_sequel(struct nd_file_sink *sink, unsigned moves,
					       const char *disk);

/* Begins a move if the routes no longer allow its disk, and give another. */
void nd_file_sink_follow_routes(struct nd_file_sink *sink);
void nd_file_sink_note_disk_failure(struct nd_file_sink *sink);

/* Its file or region can take no more. True if it goes on in another, on the same disk. */
bool nd_file_sink_outgrow_file(struct nd_file_sink *sink);

/* Before the old file is closed, if it could not be trimmed: has what is whole copied over. */
void nd_file_sink_rescue(struct nd_file_sink *sink);

/* Once the old file is closed. */
void nd_file_sink_complete_move(struct nd_file_sink *sink);
