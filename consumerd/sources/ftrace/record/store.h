/* SPDX-License-Identifier: GPL-2.0-only */
/* Where the ftrace source gets its trace chunks. Whoever starts the source provides it.
 *
 * Threads: the source's, which may block. */
#pragma once

#include "consumerd/engine/trace_chunk.h"

struct nd_ftrace_store {
	/* `id` is when the chunk begins, in microseconds since 1970. Each of its files will have a
	 * head of about `head_size`. */
	int (*open_chunk)(struct nd_ftrace_store *store, uint64_t id, uint64_t head_size,
			  struct nd_trace_chunk **chunk, struct nd_error *err);
};
