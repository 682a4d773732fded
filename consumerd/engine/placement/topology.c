/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/placement/topology.h"

#include "common/cleanup.h"
#include "common/text.h"
#include "common/units.h"
#include "consumerd/engine/placement/sysfs.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

#define CPUS "%s/sys/devices/system/cpu"
#define NODES "%s/sys/devices/system/node"

enum {
	LOCAL_DISTANCE = 10,
	REMOTE_DISTANCE = 20
};

/* Asked for every CPU, the kernel grants the cpuset. That needs no view of the cgroup tree. */
static void *widen_affinity(void *result)
{
	struct nd_cpuset *allowed = result, all;

	memset(&all, 0xff, sizeof(all));
	if (sched_setaffinity(0, sizeof(all.mask), all.mask) == 0)
		sched_getaffinity(0, sizeof(allowed->mask), allowed->mask);
	return NULL;
}

int nd_affinity_probe(struct nd_affinity *affinity, struct nd_error *err)
{
	pthread_t thread;

	if (sched_getaffinity(0, sizeof(affinity->inherited.mask), affinity->inherited.mask) < 0)
		return nd_fail(err, -errno, "reading the CPU affinity");
	affinity->allowed = affinity->inherited;

	int code = pthread_create(&thread, NULL, widen_affinity, &affinity->allowed);
	if (code != 0)
		return nd_fail(err, -code, "starting a thread");
	pthread_join(thread, NULL);
	return 0;
}

static const char *after(const char *text, const char *label)
{
	const char *found = text ? strstr(text, label) : NULL;

	return found ? found + strlen(label) : NULL;
}

static void read_cpus(struct nd_topology *topology)
{
	struct nd_cpuset online = nd_sysfs_read_set(CPUS "/online", topology->root);
	struct nd_cpuset possible = nd_sysfs_read_set(CPUS "/possible", topology->root);

	/* A container may hide or fake these files, so CPUs that the scheduler allows are added. */
	topology->online = nd_cpuset_or(&online, &topology->affinity.allowed);
	topology->possible = nd_cpuset_or(&possible, &topology->online);
	topology->isolated = nd_sysfs_read_set(CPUS "/isolated", topology->root);
	topology->nohz_full = nd_sysfs_read_set(CPUS "/nohz_full", topology->root);
}

/* An offline CPU leaves cpulist but keeps its link in the node's folder. */
static struct nd_cpuset read_node_cpus(const char *root, unsigned id)
{
	ND_CLEANUP(globfree) glob_t links = nd_sysfs_find(NODES "/node%u/cpu[0-9]*", root, id);
	struct nd_cpuset cpus = nd_sysfs_read_set(NODES "/node%u/cpulist", root, id);

	for (size_t i = 0; i < links.gl_pathc; i++)
		nd_cpuset_add(&cpus, (unsigned)atoi(after(basename(links.gl_pathv[i]), "cpu")));
	return cpus;
}

static uint64_t read_memory_bytes(const struct nd_topology *topology, unsigned id)
{
	ND_CLEANUP(nd_freep)
	char *text = topology->numa ? nd_sysfs_read(NODES "/node%u/meminfo", topology->root, id)
				    : nd_sysfs_read("%s/proc/meminfo", topology->root);

	return text ? nd_number_after(text, "MemTotal:") * ND_KIB : 0;
}

/* The file has a column for each online node, whatever the holes in their numbers. */
static void read_distances(const struct nd_topology *topology, struct nd_topology_node *node)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	char *cursor = text = nd_sysfs_read(NODES "/node%u/distance", topology->root, node->id);

	for (size_t i = 0; i < topology->node_count; i++) {
		unsigned distance = cursor ? (unsigned)strtoul(cursor, &cursor, 10) : 0;
		unsigned usual = node == &topology->nodes[i] ? LOCAL_DISTANCE : REMOTE_DISTANCE;

		node->distances[i] = distance ? distance : usual;
	}
}

static int read_nodes(struct nd_topology *topology, const struct nd_cpuset *ids)
{
	struct nd_cpuset unassigned = topology->online;
	struct nd_topology_node *node = calloc(nd_cpuset_count(ids), sizeof(*node));

	if (!node)
		return -ENOMEM;
	topology->nodes = node;
	topology->node_count = nd_cpuset_count(ids);
	nd_cpuset_for_each(id, ids) {
		node->id = id;
		node->cpus =
			topology->numa ? read_node_cpus(topology->root, id) : topology->possible;
		node->memory_bytes = read_memory_bytes(topology, id);
		node->distances = calloc(topology->node_count, sizeof(*node->distances));
		if (!node->distances)
			return -ENOMEM;
		read_distances(topology, node);
		topology->possible = nd_cpuset_or(&topology->possible, &node->cpus);
		unassigned = nd_cpuset_minus(&unassigned, &node->cpus);
		node++;
	}
	topology->nodes[0].cpus = nd_cpuset_or(&topology->nodes[0].cpus, &unassigned);
	return 0;
}

struct nd_cpuset nd_topology_allowed_memory(const char *root, const struct nd_cpuset *all)
{
	ND_CLEANUP(nd_freep) char *status = nd_sysfs_read("%s/proc/self/status", root);
	const char *list = after(status, "\nMems_allowed_list:");
	struct nd_cpuset allowed;
	struct nd_error ignored;

	if (!list)
		return *all;
	*strchrnul(list, '\n') = '\0';
	return nd_cpuset_parse(list, &allowed, &ignored) == 0 ? allowed : *all;
}

int nd_topology_read(struct nd_topology *topology, const char *root,
		     const struct nd_affinity *affinity, struct nd_error *err)
{
	nd_sysfs_take_shortage();

	struct nd_cpuset ids = nd_sysfs_read_set(NODES "/online", root);
	*topology = (struct nd_topology){
		.root = root,
		.affinity = *affinity,
		.numa = !nd_cpuset_is_empty(&ids),
		.find_storage = nd_storage_add_path,
	};
	if (!topology->numa)
		nd_cpuset_add(&ids, 0);
	topology->allowed_memory = nd_topology_allowed_memory(root, &ids);
	read_cpus(topology);

	int code = read_nodes(topology, &ids) ?: nd_sysfs_take_shortage();
	return code < 0 ? nd_fail(err, code, "reading the NUMA topology") : 0;
}

void nd_topology_deinit(struct nd_topology *topology)
{
	for (size_t i = 0; i < topology->node_count; i++)
		free(topology->nodes[i].distances);
	free(topology->nodes);
	*topology = (struct nd_topology){0};
}

const struct nd_topology_node *nd_topology_node(const struct nd_topology *topology, unsigned id)
{
	for (size_t i = 0; i < topology->node_count; i++)
		if (topology->nodes[i].id == id)
			return &topology->nodes[i];
	return NULL;
}

unsigned nd_topology_distance(const struct nd_topology *topology, unsigned from, unsigned to)
{
	size_t column = (size_t)(nd_topology_node(topology, to) - topology->nodes);

	return nd_topology_node(topology, from)->distances[column];
}

unsigned nd_topology_nearest(const struct nd_topology *topology, unsigned from,
			     const struct nd_cpuset *among)
{
	const struct nd_topology_node *node = nd_topology_node(topology, from);
	unsigned nearest = from, least = UINT_MAX;

	if (nd_cpuset_has(among, from))
		return from;
	for (size_t step = 1; step < topology->node_count; step++) {
		size_t i = ((size_t)(node - topology->nodes) + step) % topology->node_count;

		if (nd_cpuset_has(among, topology->nodes[i].id) && node->distances[i] < least) {
			nearest = topology->nodes[i].id;
			least = node->distances[i];
		}
	}
	return nearest;
}
