/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the source's instance recording while the machine changes around it. After an outside
 * change it puts the instance back, and has the streams mark the gap. After a module is loaded it
 * enables the events that were asked for, and describes the module to the chunk.
 *
 * Threads: the source's. */
#pragma once

#include "consumerd/engine/loop/loop.h"
#include "consumerd/sources/ftrace/instance/file_watch.h"
#include "consumerd/sources/ftrace/record/ftrace_stream.h"

struct nd_ftrace;

struct nd_auditor {
	struct nd_file_watch file_watch; /* with the source's lock */
	int uevents;			 /* which tell of modules; may be negative */
	struct nd_watch file_changed, uevent_came;
	struct nd_timer tick, rewatch;
	uint64_t looked_at, audited_at; /* when all was well, on the trace's clock */
	unsigned ticks_to_audit;

	bool gap_is_open, stuck_logged;
	struct nd_ftrace_gap gap;
	uint64_t quiet_until;
};

#define ND_AUDITOR_INIT                            \
	{                                          \
		.file_watch.fd = -1, .uevents = -1 \
	}

/* Once the streams have their pipes. What it cannot set up, it does without. */
void nd_auditor_start(struct nd_ftrace *source);

/* Looks at everything now, so that a chunk that is about to end has its gaps. */
void nd_auditor_audit(struct nd_ftrace *source);

/* Takes a last look. A gap that it cannot close stays open. Safe without a start. */
void nd_auditor_stop(struct nd_ftrace *source);

void nd_auditor_deinit(struct nd_auditor *auditor);
