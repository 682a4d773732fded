/* SPDX-License-Identifier: GPL-2.0-only */
/* The workers that examine one connection's stalled rings, so that no drain thread has to. Reading
 * /proc can hang on another process's memory and must not hold up a salvage, so the two have
 * separate queues.
 *
 * Threads: control makes and frees them. Drain threads give them jobs.
 * Lifetime: until the connection's last stream has ended. */
#pragma once

#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/sources/lttng/stall/ring_mappers.h"

struct nd_requester;

struct nd_stall_workers {
	struct nd_disk_queue *proc_readers, *decoders;
	struct nd_requester *requester;
	struct nd_ring_mappers mappers;
	struct nd_cpuset cpus;
	struct nd_worker_place proc_reader_place, decoder_place;
};

/* Borrows `requester`. */
int nd_stall_workers_start(struct nd_stall_workers **stall_workers, struct nd_loop *control,
			   struct nd_requester *requester, struct nd_error *err);

/* Waits for the jobs that are left. Accepts NULL. */
void nd_stall_workers_stop(struct nd_stall_workers *stall_workers);

/* For a job: gives up any real-time priority that its worker has inherited from a drain thread. */
void nd_stall_worker_drop_priority(void);
