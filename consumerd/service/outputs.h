/* SPDX-License-Identifier: GPL-2.0-only */
/* Where this process puts the traces of sessions that have a local output.
 *
 * Threads: the main thread starts and stops it. */
#pragma once

#include "consumerd/archive/archive.h"
#include "consumerd/engine/engine.h"
#include "consumerd/engine/trace_chunk.h"

struct nd_outputs {
	struct nd_output output;
	struct nd_output files; /* plain local chunks, which nothing archives */
	struct nd_engine *engine;
	struct nd_archive *archive; /* NULL if not configured */
};

int nd_outputs_start(struct nd_outputs *outputs, struct nd_engine *engine, struct nd_error *err);

/* Every trace chunk must have finished. Accepts all zero, and a failed start. */
void nd_outputs_stop(struct nd_outputs *outputs);
