/* SPDX-License-Identifier: GPL-2.0-only */
/* The routing plan: which thread drains each CPU, where that thread runs, and where the CPU's ring
 * and files lie. It never changes once built, so any thread may read it. */
#pragma once

#include "common/cpuset.h"
#include "common/error.h"
#include "config/config.h"
#include "consumerd/engine/placement/storage.h"
#include "consumerd/engine/placement/topology.h"

#include <sys/types.h>

enum {
	ND_NO_NODE = -1
};

struct nd_plan_disk {
	char *path; /* absolute, without symbolic links */
	dev_t device;
	struct nd_storage storage;
	uint64_t free_bytes; /* when the plan was made */
};

/* Indexes into nd_plan.disks. */
struct nd_plan_disk_list {
	size_t *items;
	size_t count;
};

struct nd_plan_interface {
	char name[IF_NAMESIZE];
	struct nd_cpuset nodes; /* several under a bond; empty if unknown */
};

/* One drain thread. */
struct nd_plan_drain {
	int node;
	struct nd_cpuset runs_on; /* never empty */
	int memory_node;
	struct nd_config_size reserve; /* if not given, a default that is only taken when needed */
	bool reserve_takes_all;	       /* all packets go through it: on a sender or a collector */
};

/* A node that has CPUs, and what becomes of their streams. */
struct nd_plan_node {
	int id;
	struct nd_cpuset cpus;	       /* online when the plan was made */
	struct nd_cpuset offline_cpus; /* with its share of those whose node is unknown */
	size_t drain;		       /* another node's, if no thread can run on this one */
	int memory_node;
	uint64_t memory_bytes; /* of memory_node */
	struct nd_plan_disk_list disks;
	unsigned interfaces[ND_MAX_INTERFACES]; /* indexes into nd_plan.interfaces */
	unsigned interface_count;
};

struct nd_plan_route;

struct nd_plan {
	struct nd_plan_drain *drains; /* at least one */
	size_t drain_count;
	enum nd_io_mode io;
	int fifo_priority; /* as in the configuration */
	struct nd_service_settings service;

	/* The caller may set this. The last engine's memory may not be free yet, so a claim that
	 * fails is not the end. */
	bool follows_engine;

	char *config_path;	    /* absolute; NULL for the built-in defaults */
	struct nd_plan_node *nodes; /* at least one, by rising id */
	size_t node_count;
	struct nd_plan_disk *disks; /* every folder in the configuration, once */
	size_t disk_count;
	struct nd_plan_interface *interfaces; /* likewise */
	size_t interface_count;
	char *notes; /* lines that tell people why the plan is not the obvious one; may be "" */

	struct nd_plan_route *routes; /* by CPU; private */
	size_t route_count;
};

/* The plan for this machine and process, from the configuration file at `config_path`, or from the
 * usual places if that is NULL. Any failure is a fault in the configuration. */
int nd_plan_load(struct nd_plan **plan, const char *config_path, struct nd_error *err);

/* The plan for any machine. It keeps no pointer into `config` or `topology`. */
int nd_plan_build(struct nd_plan **plan, const struct nd_config *config,
		  const struct nd_topology *topology, struct nd_error *err);
void nd_plan_free(struct nd_plan *plan);

/* For ND_CLEANUP. */
static inline void nd_plan_freep(struct nd_plan **plan)
{
	nd_plan_free(*plan);
}

/* These answer for any CPU number, be it offline, absent or outside the cpuset. */

/* An index into `drains`. */
size_t nd_plan_drain_of(const struct nd_plan *plan, unsigned cpu);

/* Where the CPU's ring pages belong; ND_NO_NODE if the kernel has no NUMA. */
int nd_plan_memory_node_of(const struct nd_plan *plan, unsigned cpu);

/* True if `path` is one of the disks that serve the CPU's node. NULL is the trace's own folder. */
bool nd_plan_routes_to(const struct nd_plan *plan, unsigned cpu, const char *path);

/* NULL if the CPU's files stay in the trace's own folder. The CPUs of a node take its disks in
 * turn; a different `shift` for each channel spreads one CPU's channels too. */
const struct nd_plan_disk *nd_plan_disk_of(const struct nd_plan *plan, unsigned cpu,
					   unsigned shift);

/* An index into `interfaces`, taken in turn as disks are; -1 to leave it to the routing table. */
int nd_plan_interface_of(const struct nd_plan *plan, unsigned cpu, unsigned shift);
