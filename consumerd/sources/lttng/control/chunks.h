/* SPDX-License-Identifier: GPL-2.0-only */
/* One session daemon's trace chunks: each is where one stretch of a session goes. A chunk is known
 * until it has been closed and every file in it is finished, which is how the session daemon learns
 * that a rotation is complete.
 *
 * Threads: control alone. */
#pragma once

#include "consumerd/engine/trace_chunk.h"

struct nd_chunks {
	struct nd_loop *loop;
	struct cds_list_head all;
};

struct nd_chunk {
	uint64_t session, id;
	struct nd_trace_chunk *trace_chunk; /* NULL once closed */
	uint64_t closed_at;
	bool is_snapshot;

	struct nd_chunks *chunks;
	struct cds_list_head link;
	struct nd_task finished;
};

/* The caller then sets `trace_chunk`, or calls nd_chunk_forget. */
int nd_chunks_add(struct nd_chunks *chunks, uint64_t session, uint64_t id, struct nd_chunk **chunk,
		  struct nd_error *err);
void nd_chunk_forget(struct nd_chunk *chunk);

/* NULL if it is not known. */
struct nd_chunk *nd_chunks_find(struct nd_chunks *chunks, uint64_t session, uint64_t id);

/* True if the session has one that is not closed. */
bool nd_chunks_has_open(struct nd_chunks *chunks, uint64_t session);

/* Streams that write to it go on until they rotate or end. Safe to repeat. */
void nd_chunk_close(struct nd_chunk *chunk, struct nd_chunk_end end);
void nd_chunks_close_all(struct nd_chunks *chunks);
