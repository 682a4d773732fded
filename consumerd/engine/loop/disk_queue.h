/* SPDX-License-Identifier: GPL-2.0-only */
/* The I/O of one drain thread to one disk. Calls that can block run on the queue's own few workers,
 * and writes in flight are capped, so a frozen disk delays only its own streams. */
#pragma once

#include "common/thread.h"
#include "consumerd/engine/loop/loop.h"

#include <sys/uio.h>

enum {
	ND_DISK_QUEUE_MAX_WRITES = 64,
	ND_DISK_QUEUE_MAX_WORKERS = 4,
};

struct nd_disk_queue;

struct nd_job {
	void (*work)(struct nd_job *job); /* on a worker; may block */
	struct nd_task done;		  /* afterwards, on `home` */
	struct nd_loop *home;
	struct cds_list_head link;
};

/* The kernel uses the write, its parts and its bytes until `ended` runs. */
struct nd_write {
	int fd;
	int part_count;
	const struct iovec *parts;
	uint64_t offset;

	/* O_DIRECT on ext4 or XFS: it holds up no other file. */
	bool parallel;

	/* The completion may wait for the loop's next wake-up, rather than cause one. The loop's
	 * thread may clear this at any time. */
	bool lazy_reap;

	void (*ended)(struct nd_write *write);
	ssize_t result; /* bytes written, or a negative errno */

	struct nd_disk_queue *disk_queue;
	struct cds_list_head link;
	uint64_t started;
	struct nd_job job; /* the back end's */
};

/* For the loop's thread only. Sinks update all but `writes_in_flight`. */
struct nd_disk_queue_counters {
	uint64_t stored_bytes, failed_writes;
	int error; /* the errno of the last attempt, or 0 */
	unsigned writes_in_flight;
};

struct nd_worker_place {
	char name[ND_THREAD_NAME_SIZE];
	const struct nd_cpuset *cpus;
	int fifo_priority;
};

/* `place` must outlive the disk queue. `path` names the disk to people. */
int nd_disk_queue_new(struct nd_disk_queue **disk_queue, struct nd_loop *loop,
		      const struct nd_worker_place *place, const char *path, struct nd_error *err);

/* Waits for the jobs that are left. */
void nd_disk_queue_free(struct nd_disk_queue *disk_queue);

/* Any thread. */
struct nd_loop *nd_disk_queue_loop(const struct nd_disk_queue *disk_queue);
const char *nd_disk_queue_path(const struct nd_disk_queue *disk_queue);
void nd_disk_queue_run(struct nd_disk_queue *disk_queue, struct nd_job *job, struct nd_loop *home);
void nd_disk_queue_pin(struct nd_disk_queue *disk_queue);

/* Any thread. When the oldest write or job still under way began, or ND_NEVER. */
uint64_t nd_disk_queue_busy_since(struct nd_disk_queue *disk_queue);

/* For the back ends: makes a write with pwritev, as one of its disk queue's jobs. */
void nd_disk_queue_write_on_worker(struct nd_write *write);

/* The loop's thread only. Writes start in the order they were given. */
void nd_disk_queue_write(struct nd_disk_queue *disk_queue, struct nd_write *write);
struct nd_disk_queue_counters *nd_disk_queue_counters(struct nd_disk_queue *disk_queue);

/* For back ends, once `result` is set. */
void nd_disk_queue_write_ended(struct nd_write *write);
