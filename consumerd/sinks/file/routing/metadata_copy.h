/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a copy of a trace's metadata beside its routed files on each disk, so that they can be read
 * even when the trace's folder is lost. The first stream on a disk copies the metadata written so
 * far. Later additions are copied by a short-lived thread, so that a frozen disk does not hold up
 * the metadata itself. */
#pragma once

#include "consumerd/sinks/file/routing/route.h"

#include <pthread.h>
#include <stdatomic.h>

/* Starts as zeros. */
struct nd_metadata_copier {
	atomic_uint requests;
	pthread_t thread, previous; /* each joins the one before it */
	bool has_thread, has_previous;
	const struct nd_route *route;
	void (*done)(const struct nd_route *route);
};

/* Has the copies of the metadata in `route`'s directory brought up to date. Does not block. `done`
 * is called once for each call, on any thread, and the last time when all work is over. */
void nd_metadata_copier_run(struct nd_metadata_copier *copier, const struct nd_route *route,
			    void (*done)(const struct nd_route *route));

/* After the last `done`. */
void nd_metadata_copier_deinit(struct nd_metadata_copier *copier);

/* As the owner: makes the copy in `routed`, unless there is one. Can block. */
void nd_metadata_copy_first(const struct nd_route *route, int link_directory, int routed);

/* Whether a file of that name among routed files is a copy, or one that was being made. */
bool nd_is_metadata_copy(const char *name);

/* Deletes the copy if `routed` has no stream file left. */
void nd_metadata_copy_remove_if_alone(int routed);
