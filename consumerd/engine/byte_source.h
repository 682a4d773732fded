/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream of bytes that another thread supplies, such as the description of a chunk.
 *
 * Threads: the supplier's calls these, and they wait for the drain thread.
 * Lifetime: it frees itself after `close`. */
#pragma once

#include "consumerd/engine/drain.h"

struct nd_notes;

/* Takes `sink`, unless it gives NULL. */
struct nd_notes *nd_notes_start(struct nd_drain *drain, struct nd_sink *sink, struct nd_error *err);

/* Adds a copy. */
int nd_notes_add(struct nd_notes *notes, const void *bytes, size_t size, struct nd_error *err);

/* Ends it. What a failing disk has not taken by the stream's deadline is given up. */
void nd_notes_close(struct nd_notes *notes);

/* The same for a rotation: the sink gets no deadline. */
void nd_notes_close_patiently(struct nd_notes *notes);

/* True if its sink has stored all that was added. */
bool nd_notes_are_stored(struct nd_notes *notes);
