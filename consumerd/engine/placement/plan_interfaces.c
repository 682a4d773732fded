/* SPDX-License-Identifier: GPL-2.0-only */
/* Checks the configured network interfaces, and gives each node its share of them. */
#include "common/cleanup.h"
#include "consumerd/engine/placement/planner.h"
#include "consumerd/engine/placement/sysfs.h"

#include <errno.h>
#include <string.h>

enum {
	MAX_LAYERS = 8 /* the kernel's own limit on stacking */
};

/* A bond, a bridge or a VLAN has the nodes of the interfaces below it. */
static void add_nodes(struct nd_cpuset *nodes, const char *link, unsigned layers)
{
	ND_CLEANUP(nd_freep) char *folder = nd_sysfs_resolve(link);

	if (!folder || layers == MAX_LAYERS)
		return;

	glob_t lower = nd_sysfs_find("%s/lower_*", folder);
	for (size_t i = 0; i < lower.gl_pathc; i++)
		add_nodes(nodes, lower.gl_pathv[i], layers + 1);
	globfree(&lower);
	nd_sysfs_add_device_node(nodes, folder);
}

/* Returns its index in plan->interfaces. One that is listed under a node need not exist yet, as a
 * bond may appear later in the boot. */
static int find_or_add(const struct nd_planner *planner, const char *name, bool must_exist,
		       struct nd_error *err)
{
	struct nd_plan *plan = planner->plan;
	char link[PATH_MAX];

	for (size_t i = 0; i < plan->interface_count; i++)
		if (strcmp(plan->interfaces[i].name, name) == 0)
			return (int)i;

	/* sysfs may be that of another network namespace. */
	snprintf(link, sizeof(link), "%s/sys/class/net/%s", planner->topology->root, name);
	if (access(link, F_OK) < 0 && if_nametoindex(name) == 0) {
		if (must_exist)
			return nd_reject(err, -ENODEV, "this machine has no interface %s", name);
		fprintf(planner->notes, "There is no interface %s yet; it is used once there is.\n",
			name);
	}

	struct nd_plan_interface *all =
		reallocarray(plan->interfaces, plan->interface_count + 1, sizeof(*all));
	if (!all)
		return nd_fail(err, -ENOMEM, "planning interfaces");
	plan->interfaces = all;
	all[plan->interface_count] = (struct nd_plan_interface){0};
	stpcpy(all[plan->interface_count].name, name);
	add_nodes(&all[plan->interface_count].nodes, link, 0);
	return (int)plan->interface_count++;
}

static int add_interfaces(const struct nd_planner *planner,
			  const struct nd_config_interfaces *given,
			  unsigned indexes[ND_MAX_INTERFACES], struct nd_error *err)
{
	for (size_t i = 0; i < given->count; i++) {
		int index = find_or_add(planner, given->names[i],
					given == &planner->config->interfaces, err);

		if (index < 0)
			return nd_config_blame(planner->config, &given->origin, err);
		indexes[i] = (unsigned)index;
	}
	return 0;
}

static void choose_interfaces(const struct nd_planner *planner, struct nd_plan_node *node,
			      const unsigned *shared, size_t count)
{
	unsigned best = UINT_MAX;

	for (size_t i = 0; i < count; i++) {
		unsigned rank = nd_planner_rank(
			planner, &planner->plan->interfaces[shared[i]].nodes, (unsigned)node->id);

		if (rank < best) {
			best = rank;
			node->interface_count = 0;
		}
		if (rank == best)
			node->interfaces[node->interface_count++] = shared[i];
	}
	if (count > 0 && best != ND_RANK_LOCAL)
		fprintf(planner->notes,
			"Node %d has no interface of its own and uses %s; nodes.%d.interfaces overrides that.\n",
			node->id, best == ND_RANK_UNKNOWN ? "those of unknown node" : "the nearest",
			node->id);
}

int nd_planner_route_interfaces(const struct nd_planner *planner, struct nd_error *err)
{
	const struct nd_config *config = planner->config;
	unsigned shared[ND_MAX_INTERFACES] = {0};

	if (add_interfaces(planner, &config->interfaces, shared, err) < 0)
		return err->code;
	for (size_t i = 0; i < planner->plan->node_count; i++) {
		struct nd_plan_node *node = &planner->plan->nodes[i];
		const struct nd_config_node *own = nd_config_node(config, (unsigned)node->id);

		if (!own || !own->interfaces.given) {
			choose_interfaces(planner, node, shared, config->interfaces.count);
			continue;
		}
		if (add_interfaces(planner, &own->interfaces, node->interfaces, err) < 0)
			return err->code;
		node->interface_count = (unsigned)own->interfaces.count;
	}
	return 0;
}
