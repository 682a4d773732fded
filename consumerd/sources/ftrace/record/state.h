/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of the ftrace source, for the files that make it up. */
#pragma once

#include "consumerd/sources/ftrace/instance/describe.h"
#include "consumerd/sources/ftrace/instance/namer.h"
#include "consumerd/sources/ftrace/record/auditor.h"
#include "consumerd/sources/ftrace/record/chunk.h"
#include "consumerd/sources/ftrace/record/node.h"
#include "consumerd/sources/ftrace/record/source.h"

struct nd_ftrace_member {
	struct nd_ftrace_node node;
	struct nd_ftrace *source;
	struct nd_task ended;
};

/* The holder has the instance's two descriptors with it. Its children are its streams', by CPU. */
struct nd_ftrace_slot {
	char name[64];
	struct nd_ftrace_settings settings;
};

struct nd_ftrace {
	struct nd_ftrace_slot *slot;
	atomic_bool stays;
	struct nd_ftrace_setup setup;
	struct nd_ftrace_instance instance;
	struct nd_ftrace_member *members; /* by drain */
	size_t member_count;
	struct nd_trigger *triggers[ND_MAX_TRIGGERS];

	/* For the threads of followers and snapshots. Drain threads never take this. */
	pthread_mutex_t lock;
	struct nd_ftrace_descriptions descriptions; /* its own thread alone changes them */
	struct nd_recent_tasks recent_tasks;
	struct nd_namer namer;
	bool chunk_lacks_tasks; /* a snapshot has read names that the chunk lacks */
	bool tracing, stopping;

	/* Its own thread's. */
	pthread_t thread;
	bool has_thread;
	struct nd_loop *loop;
	struct nd_task stop;
	struct nd_auditor auditor;
	struct nd_timer tick, retry, rotation_timer;
	struct nd_ftrace_chunk *chunk;
	unsigned chunks_closing, members_running;
	bool rotation_is_due, rotation_is_failing;
};

/* With the lock. */
int nd_ftrace_set_tracing(struct nd_ftrace *source, bool on, struct nd_error *err);

/* adoption.c: the instance across a restart of the engine */

/* The first instance of an earlier engine after `previous`, which may be NULL. */
struct nd_ftrace_slot *nd_ftrace_next_kept(struct nd_state *state,
					   const struct nd_ftrace_slot *previous);
bool nd_ftrace_slot_fits(const struct nd_ftrace_slot *slot,
			 const struct nd_ftrace_settings *settings);

/* Goes on with the instance of `source->slot`. If that is NULL, makes both. */
int nd_ftrace_open_instance(struct nd_ftrace *source, struct nd_error *err);

/* Gives each stream its slot, and the history that an earlier engine left. */
int nd_ftrace_keep_streams(struct nd_ftrace *source, struct nd_error *err);

/* Frees the slots, unless the instance stays. */
void nd_ftrace_close_instance(struct nd_ftrace *source);
