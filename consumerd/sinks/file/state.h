/* SPDX-License-Identifier: GPL-2.0-only */
/* A file sink's state, private to the files that implement it.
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

/* How one kind of stream is stored. */
struct nd_file_policy {
	bool has_events; /* so it has a journal and an ending; false for metadata */
	uint64_t size_limit, count_limit; /* of its files; 0 for none */
};

enum nd_file_phase {
	ND_FILE_OPEN,
	ND_FILE_CLOSING, /* it finishes what it has */
	ND_FILE_ENDED,	 /* its journal is closed, and its ending is written */
};

enum nd_file_health {
	ND_FILE_HEALTHY,
	ND_FILE_BACKING_OFF, /* something has failed, and it waits for the next tick */
	ND_FILE_RETRYING,    /* it may write again, and has stored nothing since the failure */
	ND_FILE_PAUSED,	     /* it stored a packet while backing off, and awaits that tick */
};

/* What changes the phase and the health, in nd_file_sink_note. */
enum nd_file_event {
	ND_FILE_FAILED,
	ND_FILE_STORED_PACKET,
	ND_FILE_MAY_RETRY, /* a tick has passed, or it is on another disk */
	ND_FILE_TOLD_TO_CLOSE,
	ND_FILE_WROTE_ENDING,
};

/* Permanent damage to a sink's output. */
enum nd_file_damage {
	ND_FILE_DROPPED_PACKETS = 1 << 0,
	ND_FILE_LOST_BYTES = 1 << 1, /* that were counted as stored */
	ND_FILE_LEFT_TORN = 1 << 2,  /* a file, for `recover` to cut back */
};

/* Where a stream's files stand. */
struct nd_file_position {
	bool has_file; /* if not, the rest of it is zero */
	unsigned moves, damage;
	uint64_t number, stored, journal_size;
	uint64_t next_position; /* in the source: just past the last stored packet's */
	uint64_t last_dropped;
	struct nd_ending ending;
};

/* What the next engine needs to go on with the files. */
struct nd_file_slot {
	ND_DOUBLE_BUFFERED(struct nd_file_position) position;
	uint64_t series; /* the id of its nd_series_slot */

	/* The next engine must wait for what this one has under way. */
	uint64_t engine;
	_Atomic uint64_t writing_until; /* the file's size after the last write that was begun */
	atomic_bool has_file_ops;

	struct nd_journal journal;
};

struct nd_file_sink {
	struct nd_sink sink;
	struct nd_loop *loop;
	struct nd_file_place place;
	struct nd_file_series *first_series;
	struct nd_file_policy policy;
	enum nd_file_phase phase;
	enum nd_file_health health;
	unsigned damage; /* of enum nd_file_damage */

	struct nd_trace_file file; /* the worker owns it during foreground file operations */
	uint64_t stored, started, extent, evicted;
	uint64_t partial; /* of `stored`: the first parts of a packet whose last has yet to come */
	uint64_t next_number;
	bool growth_refused; /* until the next tick */
	bool trim_failed;    /* so there may be a tail, whatever `extent` says */

	struct cds_list_head waiting, writing; /* packets, oldest first */
	unsigned writing_count;
	struct nd_write write;
	bool writes_from_reserve; /* the write's packets were parked before it began */
	size_t partly_written;	  /* of the first of them, by earlier writes */

	struct nd_job job;
	struct nd_file_ops file_ops;
	unsigned file_ops_owed; /* before the next write */

	struct nd_timer tick;
	uint64_t bytes_this_tick, bytes_last_tick;
	bool ticked, idle;

	struct nd_ending ending;		       /* as far as its packets decide it */
	uint64_t last_dropped;			       /* the latest end of a dropped packet */
	uint64_t unreported_packets, unreported_bytes; /* dropped */
	uint64_t unrecorded_packets; /* dropped, and their events are being counted */
	struct nd_turn turn;

	unsigned routes_seen, moves, rescues;
	enum {
		ND_MOVE_NOT_OWED,
		ND_MOVE_REFUSED,   /* it could not begin */
		ND_MOVE_DUE_AGAIN, /* and a tick has passed since */
	} owed_move;
	struct nd_file_move {
		struct nd_file_series *series; /* NULL unless a move is under way */
		struct nd_disk_queue *disk_queue;
		dev_t device;
	} move;

	struct nd_file_slot *slot;
	uint64_t next_position;
	struct nd_journal *journal; /* in the slot */
	bool journal_stuck;

	/* NULL unless the sink is resumable: its source has a copy of all that is not yet durable,
	 * as a collector's senders do. A dropped packet is then no loss, and any failure ends it.
	 */
	struct nd_durability *durability;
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
	return ND_FIRST(packets, struct nd_packet, link);
}

static inline bool nd_file_sink_has_packets(struct nd_file_sink *sink)
{
	return sink->writing_count > 0 || nd_first_packet(&sink->waiting);
}

static inline bool nd_file_sink_is_failing(const struct nd_file_sink *sink)
{
	return sink->health == ND_FILE_BACKING_OFF || sink->health == ND_FILE_RETRYING;
}

static inline bool nd_file_sink_may_try(struct nd_file_sink *sink)
{
	return sink->health == ND_FILE_HEALTHY || sink->health == ND_FILE_RETRYING ||
	       sink->sink.gives_up ||
	       (sink->sink.flush_requested && !nd_file_sink_has_packets(sink));
}

static inline bool nd_file_sink_owes_ending(const struct nd_file_sink *sink)
{
	return sink->policy.has_events && sink->phase != ND_FILE_ENDED;
}

static inline bool nd_file_sink_owes_journal(const struct nd_file_sink *sink)
{
	return nd_file_sink_owes_ending(sink) && nd_journal_has_news(sink->journal);
}

/* file_sink.c. The first may free the sink. */
void nd_file_sink_advance(struct nd_file_sink *sink);
void nd_file_sink_note(struct nd_file_sink *sink, enum nd_file_event event);
void nd_file_sink_drop(struct nd_file_sink *sink, struct nd_packet *packet, enum nd_cause cause);
void nd_file_sink_back_off(struct nd_file_sink *sink, const struct nd_error *err);
void nd_file_sink_cannot_store(struct nd_file_sink *sink, const struct nd_error *err);

/* writes.c */
bool nd_file_sink_needs_new_file(const struct nd_file_sink *sink, const struct nd_packet *packet);
void nd_file_sink_start_writes(struct nd_file_sink *sink);

/* file_op_plan.c */
void nd_file_sink_start_file_ops(struct nd_file_sink *sink);
void nd_file_sink_note_new_file(struct nd_file_sink *sink);

/* durability.c. They do nothing unless the sink is resumable. */
bool nd_file_sink_is_broken(const struct nd_file_sink *sink);
bool nd_file_sink_owes_sync(const struct nd_file_sink *sink);
unsigned nd_file_sink_add_sync(struct nd_file_sink *sink, unsigned ops);
void nd_file_sink_forget_partial(struct nd_file_sink *sink);
void nd_file_sink_note_sync(struct nd_file_sink *sink);
void nd_file_sink_break(struct nd_file_sink *sink, const struct nd_error *err);

/* resume.c. The first is for a sink whose slot an earlier engine left. */
void nd_file_sink_start_reopening(struct nd_file_sink *sink);
void nd_file_sink_save(struct nd_file_sink *sink);

/* moves.c */

/* Adds the series that the stream writes after `moves` moves. NULL without memory. */
struct nd_file_series *nd_file_sink_add_series(struct nd_file_sink *sink, unsigned moves,
					       const char *disk);

/* Begins a move if the routes no longer allow its disk, and give another. */
void nd_file_sink_follow_routes(struct nd_file_sink *sink);
void nd_file_sink_note_disk_failure(struct nd_file_sink *sink);

/* Call when the file or region is at its maximum size. True if the stream continues in a new file
 * on the same disk. */
bool nd_file_sink_outgrow_file(struct nd_file_sink *sink);

/* Call before closing an old file that could not be trimmed. Starts a job that copies its whole
 * packets to the new disk. */
void nd_file_sink_rescue(struct nd_file_sink *sink);

/* Once the old file is closed. */
void nd_file_sink_complete_move(struct nd_file_sink *sink);
