/* SPDX-License-Identifier: GPL-2.0-only */
/* How much memory a reserve that is taken on demand may have now. Traced programs often share our
 * cgroup, and the OOM killer picks them, so all nodes together take at most half of what is left.
 *
 * A worker reads the memory limits, and only while the reserve is in use. While a new reading is
 * pending, the reserve may grow by only a small step.
 *
 * Threads: the reserve's drain thread. */
#pragma once

#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/engine/placement/plan.h"

struct nd_allowance;

/* Runs after each reading. Returns true to have another, even if the reserve is not used again. */
typedef bool nd_allowance_changed(struct nd_allowance *allowance);

struct nd_allowance {
	uint64_t bytes;
	uint64_t ceiling; /* `bytes`, or less while a new reading is awaited */
	uint64_t held;	  /* what the system has given */
	bool is_critical; /* other processes have grown, and one is close to an OOM kill */
	nd_allowance_changed *changed;

	/* From the last reading. `spare_and_held` adds what all reserves held at the time. */
	uint64_t spare, spare_and_held, expires;
	struct nd_timer expiry;
	struct nd_worker_place place;
	struct nd_disk_queue *disk_queue; /* NULL before init */
	int node;
	size_t node_count;

	bool is_reading; /* the worker then owns `job` and `reading` */
	struct nd_job job;
	struct {
		uint64_t held, held_by_all, available, spare, spare_on_node;
	} reading;
};

/* Takes the first reading itself. Deinit after a failure too. */
int nd_allowance_init(struct nd_allowance *allowance, const struct nd_plan_drain *place,
		      size_t node_count, struct nd_loop *loop, nd_allowance_changed *changed,
		      struct nd_error *err);

/* Accepts all zero. Only once the loop has stopped. */
void nd_allowance_deinit(struct nd_allowance *allowance);

/* Before each use. Never waits. */
void nd_allowance_refresh(struct nd_allowance *allowance);

/* Tells of memory that was touched or, if negative, given back. */
void nd_allowance_note(struct nd_allowance *allowance, int64_t bytes);

/* Any thread. What the latest reading of any node found left; UINT64_MAX if there was none. */
uint64_t nd_allowance_last_spare(void);
