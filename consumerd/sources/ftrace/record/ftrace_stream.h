/* SPDX-License-Identifier: GPL-2.0-only */
/* One CPU's trace_pipe_raw as a stream.
 *
 * It reads a batch whenever the kernel says that the ring has one. To get what is left below that,
 * it is sent on a *sweep*, which ends once it has read all that was in the ring at a given time.
 *
 * Threads: any makes it; from `start` on, only its drain thread touches it. */
#pragma once

#include "consumerd/engine/snapshot_job.h"
#include "consumerd/sources/ftrace/instance/instance.h"
#include "consumerd/sources/ftrace/record/batch.h"
#include "consumerd/sources/ftrace/record/loss_tracker.h"

#include <stdatomic.h>

enum {
	ND_FTRACE_SLOTS = 4 /* batches: one being filled, and those being written */
};

/* How much a chunk holds. Its streams post `full` once, when it should end. */
struct nd_chunk_gauge {
	_Atomic uint64_t bytes;
	uint64_t limit, limit_per_cpu;
	atomic_bool is_full;
	struct nd_loop *home;
	struct nd_task full;
};

struct nd_sweep {
	bool wanted;
	uint64_t until; /* on the trace's clock; UINT64_MAX if that cannot be read */
};

/* A time in which the instance was not as we set it up. Nothing counts the events that it misses.
 * The times are on the trace's clock; UINT64_MAX if that cannot be read. */
struct nd_ftrace_gap {
	uint64_t begin;
	uint64_t end; /* while it is open: when it was noticed */
	bool emptied; /* earlier events may be gone too, unless they had been read */
};

/* What the streams of one drain thread share. */
struct nd_ftrace_group {
	const struct nd_ftrace_ring_info *rings;
	struct cds_list_head outlets;
	void (*swept)(struct nd_ftrace_group *group); /* a sweep for followers has ended */
	void (*finished)(struct nd_ftrace_group *group);
};

/* What the next engine needs of a stream. Its times are those of events. */
struct nd_ftrace_stream_slot {
	uint64_t marked, unmarked; /* as in its loss tracker */
	uint64_t read_until, stored_until;
	uint64_t packets;
	volatile bool is_reading;
	bool was_started;
};

struct nd_ftrace_stream {
	struct nd_stream base;
	struct nd_ftrace_stream_slot *slot;
	struct cds_list_head inherited; /* history, until it starts */
	struct nd_ftrace_group *group;
	size_t index; /* within it */
	unsigned cpu;
	char label[32];
	int pipe;
	struct nd_watch watch;
	struct nd_timer retry;
	struct nd_ftrace_loss_tracker losses;

	uint8_t *memory, *free_slots[ND_FTRACE_SLOTS];
	size_t slot_size, free_count;
	struct nd_batch batch;

	size_t ready_pages; /* pages that poll has reported as readable */
	struct nd_sweep for_followers, for_sink;
	unsigned short_reads; /* in the present sweep */
	bool batch_is_due;    /* however little it holds */
	bool absent;	      /* the CPU has never been online */
	bool is_reading, obstructed, ending, failed;
	bool ring_stays; /* when it ends */

	/* The ring had been read up to these times at the last flush, and the one before. */
	uint64_t flushed[2];
	bool in_gap;
	uint64_t gap_begin, gap_begin_if_emptied;

	struct nd_chunk_gauge *gauge, *next_gauge;
	struct nd_sink *next_sink;
	uint64_t chunk_bytes, chunk_begin;
	struct nd_history_request request; /* without a sink if there is none */
};

/* Deinit after a failure too. */
int nd_ftrace_stream_init(struct nd_ftrace_stream *stream, struct nd_ftrace_group *group,
			  const struct nd_ftrace_instance *instance, unsigned cpu,
			  struct nd_stream_home *home, int memory_node, struct nd_error *err);
void nd_ftrace_stream_deinit(struct nd_ftrace_stream *stream);

/* The rest are for its drain thread. It starts without a sink, once it has `slot`. */
void nd_ftrace_stream_start(struct nd_ftrace_stream *stream, bool keeps_history);

/* Once it has its first sink, if it gets any: the ring may already have events. */
void nd_ftrace_stream_begin_reading(struct nd_ftrace_stream *stream);

/* Stores what is in the ring at `now`. */
void nd_ftrace_stream_flush(struct nd_ftrace_stream *stream, uint64_t now);

/* The same, and what comes later goes to `sink`. Any earlier switch must be over. */
void nd_ftrace_stream_switch(struct nd_ftrace_stream *stream, uint64_t now, struct nd_sink *sink,
			     struct nd_chunk_gauge *gauge);

/* Writes its history, with what is in the ring at `request->until`. One at a time. */
void nd_ftrace_stream_write_history(struct nd_ftrace_stream *stream,
				    const struct nd_history_request *request);

/* Sends followers what is in the ring at `now`. False if it cannot read now. */
bool nd_ftrace_stream_sweep(struct nd_ftrace_stream *stream, uint64_t now);

/* Open a gap before tracing resumes. If it is never closed, the stream ends as cut. */
void nd_ftrace_stream_open_gap(struct nd_ftrace_stream *stream, const struct nd_ftrace_gap *gap);
void nd_ftrace_stream_close_gap(struct nd_ftrace_stream *stream, const struct nd_ftrace_gap *gap);

/* Stores what is in the ring, and finishes. Tracing is off, unless the ring stays for the next
 * engine, as the history then does. */
void nd_ftrace_stream_end(struct nd_ftrace_stream *stream, uint64_t now, bool ring_stays);
