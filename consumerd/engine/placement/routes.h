/* SPDX-License-Identifier: GPL-2.0-only */
/* Which disk a stream's files go to now: the plan's, less those that have failed. A reload replaces
 * the plan.
 *
 * Threads: any. Only `generation` is read on the path of a packet. */
#pragma once

#include "consumerd/engine/placement/plan.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

struct nd_routes {
	atomic_uint generation; /* rises whenever an answer may have changed */

	pthread_mutex_t lock; /* a leaf */
	const struct nd_plan *plan;
	struct nd_plan *reloaded;
	dev_t *failed;
	size_t failed_count;
};

struct nd_disk_choice {
	char path[PATH_MAX]; /* "" for the trace's own folder */
	dev_t device;
};

/* Borrows `plan`. */
void nd_routes_init(struct nd_routes *routes, const struct nd_plan *plan);
void nd_routes_deinit(struct nd_routes *routes);

/* Takes `plan`, and gives failed disks another chance. */
void nd_routes_replace(struct nd_routes *routes, struct nd_plan *plan);

bool nd_routes_have_disks(struct nd_routes *routes);

/* Each configured disk in turn. False past the last. */
bool nd_routes_list_disk(struct nd_routes *routes, size_t index, struct nd_disk_choice *disk);

/* True the first time. */
bool nd_routes_note_failure(struct nd_routes *routes, dev_t device);
bool nd_routes_has_failed(struct nd_routes *routes, dev_t device);

/* One of the node's disks that works, else any that does. `shift` is nd_plan_disk_of's. */
void nd_routes_choose(struct nd_routes *routes, unsigned cpu, unsigned shift,
		      struct nd_disk_choice *choice);

/* True if a stream that is on this disk need not move. `path` is NULL for the trace's folder. */
bool nd_routes_allow(struct nd_routes *routes, unsigned cpu, const char *path, dev_t device);
