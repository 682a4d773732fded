/* SPDX-License-Identifier: GPL-2.0-only */
/* The hosts that send to a collector, or have done so, and how much each may still store.
 *
 * Connections use up a host's room as packets arrive. Once a second, and whenever a room is used
 * up, a worker reviews the space (space.c): it measures, deletes, and gives out room again.
 *
 * Threads: that of `loop`, unless a call says otherwise. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/net/collector/inventory.h"

struct nd_fleet_host {
	/* Under the fleet's lock. Only a review frees a host, and never one with connections. */
	unsigned connections;
	bool has_come; /* says the log */
	time_t certificate_expires;

	/* Its connections keep these current. */
	_Atomic time_t last_seen;
	_Atomic uint64_t delivered_bytes, undurable_bytes;
	_Atomic uint64_t lost_events, lost_packets;
	_Atomic uint64_t spool_bytes, spool_limit;
	atomic_bool has_told_spool, has_new_chunk;
	atomic_bool is_waiting;	      /* it has been told so; a review clears this */
	atomic_uint bodiless_records; /* since it has had to wait; likewise */

	/* A review sets these. */
	_Atomic int64_t room;
	const char *_Atomic must_wait; /* why, for the sender; NULL if it need not */
	_Atomic uint64_t stored_bytes;

	/* The review's own. */
	struct nd_inventory inventory;
	uint64_t measured_at, delivered_then; /* 0 until it has been measured */
	size_t next_chunk;		      /* the oldest that this review may yet delete */
	uint64_t full_since;		      /* 0 while it has room */
	time_t saved_last_seen;
	bool had_folder;

	char name[];
};

struct nd_fleet {
	struct nd_engine *engine;
	struct nd_loop *loop;
	const struct nd_store *store;
	struct nd_space_limits limits;
	_Atomic int64_t room; /* for all hosts together */

	pthread_mutex_t lock;	      /* a leaf, over these five */
	struct nd_fleet_host **hosts; /* in the order in which they became known */
	size_t host_count;
	void *by_name; /* for tsearch */
	struct nd_disk_status *disks;
	size_t disk_count;

	struct nd_worker_place place;
	struct nd_disk_queue *worker;
	struct nd_timer timer;
	struct nd_task request;
	atomic_bool is_requested;
	bool is_due, is_reviewing, is_closed;

	/* The worker's, during a review. */
	struct nd_review {
		struct nd_job job;
		struct nd_space_limits limits;
		struct nd_fleet_host **hosts;
		size_t host_count;
		bool has_listed_output;
		uint64_t rests_until; /* it measures only where it must until then */
	} review;
};

/* Deinit after a failure too, and only once it is closed and not reviewing. */
int nd_fleet_init(struct nd_fleet *fleet, struct nd_engine *engine, struct nd_loop *loop,
		  const struct nd_store *store, struct nd_error *err);
void nd_fleet_close(struct nd_fleet *fleet);
void nd_fleet_deinit(struct nd_fleet *fleet);

void nd_fleet_set_limits(struct nd_fleet *fleet, const struct nd_space_limits *limits);

/* Any thread, from here on. */

/* For a connection that has greeted. `certificate_expires` is 0 in plain text. */
struct nd_fleet_host *nd_fleet_join(struct nd_fleet *fleet, const char *name, const char *address,
				    time_t certificate_expires, struct nd_error *err);
void nd_fleet_leave(struct nd_fleet *fleet, struct nd_fleet_host *host);

/* Returns 1 if the host may store more, and 0 until a review has decided. Fails with -EDQUOT if its
 * sender must wait. */
int nd_fleet_admit(struct nd_fleet *fleet, struct nd_fleet_host *host, struct nd_error *err);
void nd_fleet_charge(struct nd_fleet *fleet, struct nd_fleet_host *host, uint64_t bytes);

int nd_fleet_describe(struct nd_fleet *fleet, struct nd_status *status, struct nd_error *err);

/* space.c. On the worker. */
void nd_space_review(struct nd_fleet *fleet);
