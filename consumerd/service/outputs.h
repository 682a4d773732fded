/* SPDX-License-Identifier: GPL-2.0-only */
/* Chooses where this process puts traces, except those of sessions that name an lttng-relayd.
 *
 * Threads: the main thread starts and stops it. */
#pragma once

#include "consumerd/archive/archive.h"
#include "consumerd/engine/engine.h"
#include "consumerd/net/sender/sender.h"

struct nd_outputs {
	struct nd_output *chosen;
	struct nd_output files, archived; /* local folders, and those that are then uploaded */
	struct nd_engine *engine;
	struct nd_archive *archive; /* these two are NULL unless they are configured */
	struct nd_sender *sender;
};

/* A collector stores what it gets, so it passes false for `may_relay`. A sender leaves notes
 * for the next engine beside `control_path`, which may be "" and must outlive it. */
int nd_outputs_start(struct nd_outputs *outputs, struct nd_engine *engine, bool may_relay,
		     const char *control_path, struct nd_error *err);

/* Every trace chunk must have finished. Accepts all zero, and a failed start. */
void nd_outputs_stop(struct nd_outputs *outputs);
