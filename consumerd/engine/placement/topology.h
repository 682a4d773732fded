/* SPDX-License-Identifier: GPL-2.0-only */
/* The machine's CPUs and nodes, and what this process may use of them. It comes from sysfs and
 * procfs rather than libnuma, which gives up where seccomp denies get_mempolicy. */
#pragma once

#include "common/cpuset.h"
#include "consumerd/engine/placement/storage.h"

#include <stdint.h>

struct nd_affinity {
	struct nd_cpuset allowed;   /* the cpuset: a thread cannot leave it */
	struct nd_cpuset inherited; /* as taskset, systemd or isolcpus narrowed it */
};

struct nd_topology_node {
	unsigned id;
	struct nd_cpuset cpus; /* online or not */
	uint64_t memory_bytes;
	unsigned *distances; /* in the order of nd_topology.nodes */
};

struct nd_topology {
	const char *root;		/* borrowed */
	bool numa;			/* if not, node 0 stands for the whole machine */
	struct nd_topology_node *nodes; /* by rising id; every online CPU is in one */
	size_t node_count;
	struct nd_cpuset possible, online, isolated, nohz_full;
	struct nd_cpuset allowed_memory; /* node numbers */
	struct nd_affinity affinity;
	/* nd_storage_add_path, unless a test needs more disks than its machine has. */
	void (*find_storage)(struct nd_storage *storage, const char *root, const char *path);
};

/* Leaves the caller's own affinity as it is. */
int nd_affinity_probe(struct nd_affinity *affinity, struct nd_error *err);

/* `root` goes in front of "/sys" and "/proc": "" for this machine. Needs nd_topology_deinit even
 * after a failure. */
int nd_topology_read(struct nd_topology *topology, const char *root,
		     const struct nd_affinity *affinity, struct nd_error *err);
void nd_topology_deinit(struct nd_topology *topology);

/* NULL if there is no such node. */
const struct nd_topology_node *nd_topology_node(const struct nd_topology *topology, unsigned id);

/* Both nodes must exist. */
unsigned nd_topology_distance(const struct nd_topology *topology, unsigned from, unsigned to);

/* The node in `among` that is nearest to `from`: itself if it is there, or if `among` is empty. Of
 * equally near nodes the next by number wins, so that they do not all lean on the first. */
unsigned nd_topology_nearest(const struct nd_topology *topology, unsigned from,
			     const struct nd_cpuset *among);

/* The nodes whose memory the cpuset allows now; `all` if the kernel has no cpusets. */
struct nd_cpuset nd_topology_allowed_memory(const char *root, const struct nd_cpuset *all);
