/* SPDX-License-Identifier: GPL-2.0-only */
/* One session daemon's trace chunks: each is where one stretch of a session goes. A chunk is known
 * until it has been closed and every file in it is finished, which is how the session daemon learns
 * that a rotation is complete.
 *
 * Threads: control alone. */
#pragma once

#include "consumerd/engine/trace_chunk.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_chunks {
	struct nd_loop *loop;
	struct nd_state *state;
	struct cds_list_head all;
};

/* The keeper holds a local chunk's folder with it. */
struct nd_chunk_slot {
	uint64_t session, id, created, peer;
	uint32_t uid, gid;
	bool to_relay;
	atomic_bool is_closed; /* by the session daemon */
	struct nd_chunk_end end;
	char name[];
};

struct nd_chunk {
	struct nd_chunk_slot *slot;
	uint64_t session, id;
	struct nd_trace_chunk *trace_chunk; /* NULL once closed */
	uint64_t closed_at;
	bool is_snapshot;

	struct nd_chunks *chunks;
	struct cds_list_head link;
	struct nd_task finished;
};

/* NULL without memory. */
struct nd_chunk_slot *nd_chunk_slot_new(struct nd_chunks *chunks, const struct nd_command *command);

/* Takes `slot`, and fails if it is NULL. The caller then sets `trace_chunk`, or calls
 * nd_chunk_forget. */
int nd_chunks_add(struct nd_chunks *chunks, struct nd_chunk_slot *slot, struct nd_chunk **chunk,
		  struct nd_error *err);
void nd_chunk_forget(struct nd_chunk *chunk);

/* NULL if it is not known. */
struct nd_chunk *nd_chunks_find(struct nd_chunks *chunks, uint64_t session, uint64_t id);

/* By the id of its slot. NULL unless it has a `trace_chunk`. */
struct nd_chunk *nd_chunks_find_kept(struct nd_chunks *chunks, uint64_t id);

/* The session's newest that the session daemon has not closed, or NULL. */
struct nd_chunk *nd_chunks_find_current(struct nd_chunks *chunks, uint64_t session);

/* Before anything is done about it, so that the next engine would do the rest. */
void nd_chunk_note_closing(struct nd_chunk *chunk, struct nd_chunk_end end);

/* Streams that write to it go on until they rotate or end. Safe to repeat. */
void nd_chunk_close(struct nd_chunk *chunk, struct nd_chunk_end end);
void nd_chunks_close_all(struct nd_chunks *chunks);
