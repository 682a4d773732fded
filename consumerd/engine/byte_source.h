/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream of bytes that another thread supplies, such as the description of an ftrace chunk.
 *
 * Threads: the supplying thread calls these, and each waits for the drain thread.
 * Lifetime: it frees itself after `close`. */
#pragma once

#include "consumerd/engine/drain.h"

struct nd_byte_source;

/* Takes `sink` on success. Returns NULL on failure. */
struct nd_byte_source *nd_byte_source_start(struct nd_drain *drain, struct nd_sink *sink,
					    struct nd_error *err);

/* Adds a copy. */
int nd_byte_source_add(struct nd_byte_source *source, const void *bytes, size_t size,
		       struct nd_error *err);

/* Ends it. What a failing disk has not taken by the stream's deadline is given up. */
void nd_byte_source_close(struct nd_byte_source *source);

/* The same for a rotation: the sink gets no deadline. */
void nd_byte_source_close_without_deadline(struct nd_byte_source *source);

/* True if its sink has stored all that was added. */
bool nd_byte_source_is_stored(struct nd_byte_source *source);
