/* SPDX-License-Identifier: GPL-2.0-only */
/* ftrace as a source: an instance, a stream on each of its CPUs, and a thread that begins and ends
 * chunks, and does whatever else can block. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/sources/ftrace/record/store.h"
#include "consumerd/sources/ftrace/trigger/trigger.h"

struct nd_ftrace;

struct nd_ftrace_setup {
	struct nd_engine *engine;
	const struct nd_ftrace_settings *settings;
	struct nd_ftrace_store *store; /* NULL to store nothing */
	/* NULL to keep no history. Without `store` too, it traces only for followers. */
	const struct nd_flight_settings *flight;
	struct nd_trigger_listener *listener; /* of its triggers */
	struct nd_state *state;		      /* the holder's, during adoption; or NULL */
	struct nd_loop *home;
	struct nd_task *ended; /* posted there after nd_ftrace_stop, once every file is finished */
};

/* Returns once events are being recorded. All that `setup` points to must outlive the source. */
int nd_ftrace_start(struct nd_ftrace **source, const struct nd_ftrace_setup *setup,
		    struct nd_error *err);

/* Returns once the listener has had its last call. Safe to repeat. */
void nd_ftrace_stop_triggers(struct nd_ftrace *source);

/* If the instance `stays`, it goes on recording for the next engine, as long as it has a holder. */
void nd_ftrace_stop(struct nd_ftrace *source, bool stays);

/* Any thread but a drain's. About how much a file takes beside its events. */
uint64_t nd_ftrace_head_size(struct nd_ftrace *source);

enum {
	ND_MARKER_PATH_SIZE = 256
};

/* Where to write markers; "" if those of the usual file are recorded anyway. */
void nd_ftrace_find_marker(const struct nd_ftrace *source, char path[ND_MARKER_PATH_SIZE]);

/* After `ended`: what all its streams stored and lost. */
struct nd_tally nd_ftrace_tally(const struct nd_ftrace *source);

/* After `ended`, and when nobody is being admitted. Removes the instance, unless it stays.
 * Accepts NULL. */
void nd_ftrace_free(struct nd_ftrace *source);

/* Any thread but a drain's. Answers a follower's request on `socket` (formats/dat/feed.h), with a
 * refusal if `source` is NULL. */
int nd_ftrace_admit_follower(struct nd_ftrace *source, int socket, struct nd_error *err);

/* snapshot.c: writing ftrace's history as a chunk of its own.
 *
 * Threads: one that may block, and has `loop`. One at a time, before the source is stopped. */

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
