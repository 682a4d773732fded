/* SPDX-License-Identifier: GPL-2.0-only */
/* The drain threads of a plan, and what they share.
 *
 * Threads: any, between start and stop. */
#pragma once

#include "consumerd/engine/drain.h"
#include "consumerd/engine/placement/routes.h"
#include "consumerd/engine/ring_pool.h"
#include "consumerd/engine/status.h"

struct nd_engine {
	const struct nd_plan *plan; /* as at start; `routes` has the current disks */
	struct nd_routes routes;
	struct nd_ring_pool *rings;

	pthread_mutex_t refusals_lock; /* a leaf */
	uint64_t refused;
	struct nd_refusal refusals[ND_KEPT_REFUSALS]; /* by number, modulo their count */

	size_t drain_count;
	struct nd_drain *drains[];
};

/* Claims the plan's memory. `plan` and `loop` must outlive the engine; `loop` is the caller's, and
 * may be kept busy for as long as claiming memory takes. */
int nd_engine_start(struct nd_engine **engine, const struct nd_plan *plan, struct nd_loop *loop,
		    struct nd_error *err);

/* Every stream must have finished, and `loop` must not run again. Accepts NULL. */
void nd_engine_stop(struct nd_engine *engine);

/* Has every stream store what there is and end, without waiting to be told by its owner. Without
 * `all`, those that outlive the engine go on. */
void nd_engine_finish_streams(struct nd_engine *engine, bool all);

/* Stops every drain thread for good, between two steps. The process must end next. */
void nd_engine_freeze(struct nd_engine *engine);

/* Accepts any CPU number, even an offline or absent one. */
struct nd_drain *nd_engine_drain_of(const struct nd_engine *engine, unsigned cpu);

/* Records a refused request, for `status`. */
void nd_engine_note_refusal(struct nd_engine *engine, const struct nd_error *why);

/* hotplug.c: puts drain threads back on their node when its CPUs come online again. */

struct nd_hotplug {
	struct nd_engine *engine;
	struct nd_loop *loop;
	struct nd_watch uevents;
	struct nd_timer settled;
};

/* `loop` is not a drain's. Does nothing on one node, or where uevents are denied. */
void nd_hotplug_start(struct nd_hotplug *hotplug, struct nd_engine *engine, struct nd_loop *loop);
void nd_hotplug_stop(struct nd_hotplug *hotplug);
