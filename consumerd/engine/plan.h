/* SPDX-License-Identifier: GPL-2.0-only */
/* The routing plan: which thread drains each CPU, where that thread runs, and where the CPU's ring
 * and files lie. It never changes once built, so any thread may read it. */
#pragma once

#include "common/cpuset.h"
#include "common/error.h"

#include <sys/types.h>

enum {
	ND_NO_NODE = -1
};

struct nd_plan_disk {
	char *path; /* absolute */
	dev_t device;
};

/* One drain thread. */
struct nd_plan_drain {
	int node;
	struct nd_cpuset runs_on; /* never empty */
};

struct nd_plan {
	struct nd_plan_drain *drains; /* at least one */
	size_t drain_count;
	enum nd_io_mode {
		ND_IO_AUTO,
		ND_IO_URING,
		ND_IO_SYNC
	} io;
	int fifo_priority; /* 0 for the normal scheduler */
};

/* The plan for this machine and process, from the configuration file at `config_path`, or from the
 * usual places if that is NULL. Any failure is a fault in the configuration. */
int nd_plan_load(struct nd_plan **plan, const char *config_path, struct nd_error *err);
void nd_plan_free(struct nd_plan *plan);

/* These answer for any CPU number, be it offline, absent or outside the cpuset. */

/* An index into `drains`. */
size_t nd_plan_drain_of(const struct nd_plan *plan, unsigned cpu);

/* Where the CPU's ring pages belong; ND_NO_NODE if the kernel has no NUMA. */
int nd_plan_memory_node_of(const struct nd_plan *plan, unsigned cpu);

/* NULL if the CPU's files stay in the trace's own folder. The CPUs of a node take its disks in
 * turn; a different `shift` for each channel spreads one CPU's channels too. */
const struct nd_plan_disk *nd_plan_disk_of(const struct nd_plan *plan, unsigned cpu,
					   unsigned shift);
