/* SPDX-License-Identifier: GPL-2.0-only */
/* The workers that look into one connection's stalled rings, so that no drain thread has to.
 * Reading /proc can hang on another process's memory, and must not hold up a salvage: each has its
 * lane.
 *
 * Threads: control makes and frees them. Drain threads give them jobs.
 * Lifetime: until the connection's last tap has ended. */
#pragma once

#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/sources/lttng/stall/ring_mappers.h"

struct nd_requester;

struct nd_inspectors {
	struct nd_lane *witnesses, *decoders;
	struct nd_requester *requester;
	struct nd_census census;
	struct nd_cpuset cpus;
	struct nd_worker_place witness_place, decoder_place;
};

/* Borrows `requester`. */
int nd_inspectors_start(struct nd_inspectors **inspectors, struct nd_loop *control,
			struct nd_requester *requester, struct nd_error *err);

/* Waits for the jobs that are left. Accepts NULL. */
void nd_inspectors_stop(struct nd_inspectors *inspectors);

/* For a job: gives up any real-time priority that its worker has inherited from a drain thread. */
void nd_inspector_give_way(void);
