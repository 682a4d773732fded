/* SPDX-License-Identifier: GPL-2.0-only */
/* One stretch of a recording, which becomes one trace.dat on each disk.
 *
 * Threads: the source's, or that of a snapshot.
 * Lifetime: until `finished`, which follows `close`. */
#pragma once

#include "consumerd/engine/byte_source.h"
#include "consumerd/engine/engine.h"
#include "consumerd/formats/dat/description.h"
#include "consumerd/sources/ftrace/record/ftrace_stream.h"
#include "consumerd/sources/ftrace/record/store.h"

struct nd_ftrace_chunk {
	void *owner;
	struct nd_chunk_gauge gauge;
	struct nd_task finished;

	uint64_t id, head_size;
	struct nd_trace_chunk *trace_chunk;
	struct nd_byte_source *description;
	struct nd_task_names names; /* those already in the description */
	unsigned cpu_count;
	struct nd_sink *sinks[]; /* by CPU, for the streams to take */
};

/* NULL without memory. The caller fills in the gauge's home and limit, and both tasks. */
struct nd_ftrace_chunk *nd_ftrace_chunk_new(const struct nd_ftrace_ring_info *rings);
void nd_ftrace_chunk_free(struct nd_ftrace_chunk *chunk);

/* Waits for the disk. Once `trace_chunk` is set, the chunk must be closed. */
int nd_ftrace_chunk_create(struct nd_ftrace_chunk *chunk, struct nd_ftrace_store *store,
			   uint64_t head_size, struct nd_error *err);

/* After `create`: makes the sinks, and starts writing the description. After a failure the chunk
 * has no sinks. */
int nd_ftrace_chunk_open(struct nd_ftrace_chunk *chunk, struct nd_engine *engine,
			 const struct nd_ftrace_ring_info *rings,
			 const struct nd_dat_description *description, struct nd_error *err);

/* `text` has lines of "PID NAME". */
int nd_ftrace_chunk_add_tasks(struct nd_ftrace_chunk *chunk, const char *text,
			      struct nd_error *err);

/* It finishes once the streams have let go of its sinks. A rotation waits for a full disk. */
void nd_ftrace_chunk_close(struct nd_ftrace_chunk *chunk, bool rotates);
