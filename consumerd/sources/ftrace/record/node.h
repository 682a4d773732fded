/* SPDX-License-Identifier: GPL-2.0-only */
/* The streams of one drain thread. Each second it has them store what they have; and while anybody
 * follows, it sweeps them in rounds, each of which ends in a watermark.
 *
 * Threads: the source's makes it, and calls these. They wait for the drain thread. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/sources/ftrace/record/ftrace_stream.h"

struct nd_outlet;

struct nd_ftrace_node {
	struct nd_ftrace_group group;
	struct nd_drain *drain;
	struct nd_ftrace_stream *streams;
	size_t stream_count, streams_sweeping;
	size_t parts_running; /* its streams, and itself until it is told to end */
	struct nd_timer tick, next_round;
	uint64_t round_time;
	atomic_uint follower_count;

	struct nd_loop *home;
	struct nd_task *ended;
};

/* Deinit after a failure too; after a start, only once it has ended. */
int nd_ftrace_node_init(struct nd_ftrace_node *node, struct nd_engine *engine, size_t drain,
			const struct nd_ftrace_instance *instance, struct nd_error *err);
void nd_ftrace_node_deinit(struct nd_ftrace_node *node);

void nd_ftrace_node_start(struct nd_ftrace_node *node, bool keeps_history);
void nd_ftrace_node_begin_reading(struct nd_ftrace_node *node);

/* `sinks` is by CPU. */
void nd_ftrace_node_switch(struct nd_ftrace_node *node, struct nd_sink **sinks,
			   struct nd_chunk_gauge *gauge);

/* Opens or closes the gap in each stream. */
void nd_ftrace_node_mark_gap(struct nd_ftrace_node *node, const struct nd_ftrace_gap *gap,
			     bool is_open);

/* These two are for any thread but a drain's, before the end. Each stream reports to `job`. */
void nd_ftrace_node_write_history(struct nd_ftrace_node *node, struct nd_sink **sinks,
				  struct nd_snapshot_job *job);

/* Takes `outlet`. */
void nd_ftrace_node_add_outlet(struct nd_ftrace_node *node, struct nd_outlet *outlet);

/* As nd_ftrace_stream_end. Posts `ended` to `home` once all is stored. */
void nd_ftrace_node_end(struct nd_ftrace_node *node, bool rings_stay, struct nd_loop *home,
			struct nd_task *ended);

/* UINT64_MAX if the trace's clock cannot be read. */
uint64_t nd_ftrace_now(const struct nd_ftrace_ring_info *rings);
