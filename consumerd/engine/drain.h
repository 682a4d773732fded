/* SPDX-License-Identifier: GPL-2.0-only */
/* A drain thread: a loop pinned to one node, with that node's reserve and a disk queue to each disk
 * that it writes to.
 *
 * Threads: any may call these, between nd_drain_start and nd_drain_stop. */
#pragma once

#include "consumerd/engine/stream.h"

struct nd_drain;

/* `plan` must outlive the drain. */
int nd_drain_start(struct nd_drain **drain, const struct nd_plan *plan, size_t index,
		   struct nd_error *err);

/* Its streams must have finished. */
void nd_drain_stop(struct nd_drain *drain);

struct nd_loop *nd_drain_loop(const struct nd_drain *drain);
struct nd_stream_home *nd_drain_home(struct nd_drain *drain);
int nd_drain_node(const struct nd_drain *drain);
const struct nd_cpuset *nd_drain_cpus(const struct nd_drain *drain);

/* The file systems on which a disk queue can block: that of the packets, and that of other
 * files. */
struct nd_disk_queue_key {
	dev_t packets, others;
};

/* The disk queue lives as long as the drain. */
int nd_drain_disk_queue(struct nd_drain *drain, struct nd_disk_queue_key key, const char *path,
			struct nd_disk_queue **disk_queue, struct nd_error *err);
void nd_drain_for_each_disk_queue(struct nd_drain *drain,
				  void (*visit)(struct nd_disk_queue *disk_queue, void *argument),
				  void *argument);

/* Pins its threads again: the kernel resets the affinity of a thread whose CPUs all went
 * offline. */
void nd_drain_pin(struct nd_drain *drain);

/* When the oldest thing that the drain or its disks are still busy with began, or ND_NEVER. */
uint64_t nd_drain_busy_since(struct nd_drain *drain);
