/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing streams' histories to sinks. Each is read by a stream of its own, straight from the
 * reserve, so recording goes on meanwhile and the history stays for the next snapshot. */
#pragma once

#include "consumerd/engine/stream.h"

#include <semaphore.h>

/* The stretch of the trace's clock in which nothing is missing from any stream. */
struct nd_window {
	uint64_t first; /* when the earliest packet begins */
	uint64_t begin; /* 0 if nothing earlier was ever recorded */
	uint64_t end;
};

#define ND_WINDOW_OF_NOTHING ((struct nd_window){UINT64_MAX, 0, UINT64_MAX})

static inline struct nd_window nd_window_join(struct nd_window a, struct nd_window b)
{
	return (struct nd_window){MIN(a.first, b.first), MAX(a.begin, b.begin), MIN(a.end, b.end)};
}

/* One snapshot of several streams, which report to it from their own threads. */
struct nd_snapshot_job {
	sem_t reports;
	atomic_bool incomplete; /* something could not be written */
	_Atomic uint64_t first, begin, end;
};

void nd_snapshot_job_init(struct nd_snapshot_job *job);

/* Each stream reports once, and must not touch the job afterwards. */
void nd_snapshot_job_report(struct nd_snapshot_job *job, bool whole, struct nd_window window);

/* Waits for `count` reports, deinitializes the job, and returns the common window. */
struct nd_window nd_snapshot_job_await(struct nd_snapshot_job *job, unsigned count);

struct nd_history_request {
	struct nd_snapshot_job *job;
	struct nd_sink *sink;
	uint64_t until;	     /* the history has all that came before; 0 if that is not known */
	uint64_t byte_limit; /* the oldest packets are left out to fit; 0 for none */
};

/* On the stream's thread, one at a time. Takes the sink, and reports once that has closed. */
void nd_stream_write_history(struct nd_stream *stream, const struct nd_history_request *request);
