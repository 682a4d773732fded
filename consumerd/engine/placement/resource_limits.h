/* SPDX-License-Identifier: GPL-2.0-only */
/* How much this process can still have before something is refused or killed. */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct nd_memory_limits {
	uint64_t limit;	    /* the machine's memory, or what its cgroup or cpuset leaves of it */
	uint64_t available; /* counting the page cache and reclaimable slab as free */

	/* What can be taken now at no cost to other processes. It excludes dirty and writeback
	 * pages, which a stalled disk cannot free, and stays within memory.high, above which the
	 * cgroup is throttled. */
	uint64_t spare;
};

struct nd_memory_limits nd_memory_limits(void);

/* Of that node alone. ND_NO_NODE has no limit. */
struct nd_memory_limits nd_memory_limits_of_node(int node);

/* For tests: nd_memory_limits, with `root` in front of /proc and /sys. */
struct nd_memory_limits nd_memory_limits_at(const char *root);

/* These fail with the amounts needed and available. `node` may be ND_NO_NODE. */
int nd_limits_check_memory(uint64_t bytes, int node, struct nd_error *err);
int nd_limits_check_descriptors(uint64_t count, struct nd_error *err);
int nd_limits_check_file_system(int fd, uint64_t bytes, struct nd_error *err);
