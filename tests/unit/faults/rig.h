/* SPDX-License-Identifier: GPL-2.0-only */
/* The real engine on a made-up machine in the scratch folder, and the steps that scenarios are made
 * of. Node 0 has two disks, and node 1 none.
 *
 * Once a step has returned an error, later ones do nothing, but for rig_stop. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/engine/trace_chunk.h"
#include "tests/unit/faults/injector.h"
#include "tests/unit/source.h"

enum stream_id {
	ROUTED, /* on node 0, with a size limit */
	PLAIN,
	METADATA,
	STREAM_COUNT,
};

enum chunk_id {
	FIRST,
	SECOND,
	SNAPSHOT,
	CHUNK_COUNT,
};

#define RIG_SIZE_LIMIT (5 * (uint64_t)getpagesize())

extern const char *const rig_stream_names[STREAM_COUNT], *const rig_chunk_names[CHUNK_COUNT];

struct rig {
	struct fault fault;
	struct nd_error error;
	struct nd_plan *plan;
	struct nd_loop *loop;
	struct nd_engine *engine;
	struct source sources[STREAM_COUNT];
	struct rig_chunk {
		int directory;
		struct nd_trace_chunk *trace_chunk; /* until it is closed */
		struct nd_task finished;
		bool closing, erased;
	} chunks[CHUNK_COUNT];

	bool plan_is_wrong;
	unsigned incidents; /* of ROUTED, in FIRST */
	struct {
		unsigned packets; /* that the history had */
		bool incomplete;
	} snapshot;
	uint64_t reserve_left_used;
};

/* `io` is as in the configuration. */
void rig_make_machine(const char *io);

/* Removes what the last run wrote. */
void rig_init(struct rig *rig, const struct fault *fault);

void rig_start(struct rig *rig);

/* Starts the stream in that chunk, or takes it there. */
void rig_switch(struct rig *rig, enum stream_id stream, enum chunk_id chunk);

/* Each waits until a reader would find the packets, unless a lasting fault may prevent that. */
void rig_record(struct rig *rig, enum stream_id stream, unsigned packets);
void rig_rotate_on_stalled_disk(struct rig *rig, enum chunk_id chunk, unsigned packets);

/* These three are for ROUTED. */
void rig_keep_history(struct rig *rig);
void rig_note_incident(struct rig *rig);
void rig_snapshot(struct rig *rig);

void rig_close(struct rig *rig, enum chunk_id chunk, enum nd_close_action action);
void rig_stop(struct rig *rig);
