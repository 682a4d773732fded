/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing ftrace's history as a chunk of its own.
 *
 * Threads: one that may block, and has `loop`. One at a time, before the source is stopped. */
#pragma once

#include "consumerd/sources/ftrace/record/source.h"

struct nd_ftrace_snapshot {
	struct nd_loop *loop;
	struct nd_ftrace_chunk *chunk; /* NULL once its chunk has finished */
	struct nd_snapshot_job job;
	unsigned stream_count;
	struct nd_error error;
};

/* Returns once the drain threads are writing. `finish` must follow, and tells of any failure. */
void nd_ftrace_snapshot_begin(struct nd_ftrace_snapshot *snapshot, struct nd_ftrace *source,
			      struct nd_ftrace_store *store, struct nd_loop *loop);
int nd_ftrace_snapshot_finish(struct nd_ftrace_snapshot *snapshot, struct nd_window *window,
			      struct nd_error *err);
