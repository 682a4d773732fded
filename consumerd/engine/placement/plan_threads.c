/* SPDX-License-Identifier: GPL-2.0-only */
/* Which nodes get a drain thread, and the CPUs that each thread runs on. */
#include "consumerd/engine/placement/planner.h"

#include <errno.h>
#include <stdlib.h>

static void narrow_if_possible(struct nd_cpuset *cpus, struct nd_cpuset fewer)
{
	if (!nd_cpuset_is_empty(&fewer))
		*cpus = fewer;
}

/* Only the cpuset is a limit. Affinity is a preference, because the drop-in inherits it from a
 * session daemon that may be pinned to one node for reasons of its own. */
static struct nd_cpuset choose_cpus(const struct nd_planner *planner,
				    const struct nd_plan_node *node)
{
	const struct nd_topology *topology = planner->topology;
	struct nd_cpuset cpus = nd_cpuset_and(&node->cpus, &topology->affinity.allowed);
	struct nd_cpuset quiet = nd_cpuset_or(&topology->isolated, &topology->nohz_full);

	if (nd_cpuset_is_empty(&cpus))
		return cpus;
	narrow_if_possible(&cpus, nd_cpuset_minus(&cpus, &topology->nohz_full));
	narrow_if_possible(&cpus, nd_cpuset_minus(&cpus, &topology->isolated));
	narrow_if_possible(&cpus, nd_cpuset_and(&cpus, &topology->affinity.inherited));

	struct nd_cpuset disturbed = nd_cpuset_and(&cpus, &quiet);
	struct nd_cpuset beyond = nd_cpuset_minus(&cpus, &topology->affinity.inherited);
	struct nd_cpuset spared = nd_cpuset_and(&node->cpus, &quiet);
	if (!nd_cpuset_is_empty(&disturbed))
		fprintf(planner->notes,
			"Node %d has only isolcpus or nohz_full CPUs to run its thread on; nodes.%d.cpus moves it.\n",
			node->id, node->id);
	else if (!nd_cpuset_is_empty(&beyond))
		fprintf(planner->notes,
			"Node %d's thread runs outside this process's CPU affinity (%s); nodes.%d.cpus moves it.\n",
			node->id, nd_cpuset_format(&topology->affinity.inherited).text, node->id);
	else if (!nd_cpuset_is_empty(&spared))
		fprintf(planner->notes,
			"Node %d's thread keeps off its isolcpus and nohz_full CPUs (%s).\n",
			node->id, nd_cpuset_format(&spared).text);
	return cpus;
}

static int check_given_cpus(const struct nd_topology *topology, const struct nd_cpuset *given,
			    struct nd_error *err)
{
	struct nd_cpuset unknown = nd_cpuset_minus(given, &topology->possible);
	struct nd_cpuset online = nd_cpuset_and(given, &topology->online);
	struct nd_cpuset usable = nd_cpuset_and(given, &topology->affinity.allowed);

	if (!nd_cpuset_is_empty(&unknown))
		return nd_reject(err, -EINVAL, "this machine has no CPU %s; its CPUs are %s",
				 nd_cpuset_format(&unknown).text,
				 nd_cpuset_format(&topology->possible).text);
	if (nd_cpuset_is_empty(&online))
		return nd_reject(err, -EINVAL, "CPU %s is offline; the online CPUs are %s",
				 nd_cpuset_format(given).text,
				 nd_cpuset_format(&topology->online).text);
	if (nd_cpuset_is_empty(&usable))
		return nd_reject(err, -EINVAL, "CPU %s is outside this process's cpuset, %s",
				 nd_cpuset_format(given).text,
				 nd_cpuset_format(&topology->affinity.allowed).text);
	return 0;
}

static struct nd_cpuset use_given_cpus(const struct nd_planner *planner,
				       const struct nd_plan_node *node,
				       const struct nd_cpuset *given)
{
	struct nd_cpuset cpus = nd_cpuset_and(given, &planner->topology->affinity.allowed);
	struct nd_cpuset unusable = nd_cpuset_minus(given, &cpus);
	struct nd_cpuset remote = nd_cpuset_minus(&cpus, &node->cpus);

	if (!nd_cpuset_is_empty(&unusable))
		fprintf(planner->notes,
			"Node %d's thread cannot use CPU %s: offline or outside the cpuset.\n",
			node->id, nd_cpuset_format(&unusable).text);
	if (!nd_cpuset_is_empty(&remote))
		fprintf(planner->notes, "Node %d's thread may run off its node, on CPU %s.\n",
			node->id, nd_cpuset_format(&remote).text);
	return cpus;
}

/* Adds none if no CPU is left for it. */
static int add_own_thread(const struct nd_planner *planner, const struct nd_plan_node *node,
			  struct nd_error *err)
{
	const struct nd_config_node *given = nd_config_node(planner->config, (unsigned)node->id);
	struct nd_plan_drain drain = {.node = node->id};
	struct nd_plan *plan = planner->plan;

	if (!given || nd_cpuset_is_empty(&given->cpus.set))
		drain.runs_on = choose_cpus(planner, node);
	else if (check_given_cpus(planner->topology, &given->cpus.set, err) == 0)
		drain.runs_on = use_given_cpus(planner, node, &given->cpus.set);
	else
		return nd_config_blame(planner->config, &given->cpus.origin, err);

	if (!nd_cpuset_is_empty(&drain.runs_on))
		plan->drains[plan->drain_count++] = drain;
	return 0;
}

static void assign_owner(const struct nd_planner *planner, struct nd_plan_node *node)
{
	const struct nd_plan *plan = planner->plan;
	struct nd_cpuset with_thread = {0};

	for (size_t i = 0; i < plan->drain_count; i++)
		nd_cpuset_add(&with_thread, (unsigned)plan->drains[i].node);

	int owner = (int)nd_topology_nearest(planner->topology, (unsigned)node->id, &with_thread);
	while (plan->drains[node->drain].node != owner)
		node->drain++;
	if (owner != node->id)
		fprintf(planner->notes, "Node %d's CPUs are %s, so node %d's thread drains them.\n",
			node->id,
			nd_cpuset_is_empty(&node->cpus) ? "offline" : "outside the cpuset", owner);
}

int nd_planner_place_threads(const struct nd_planner *planner, struct nd_error *err)
{
	struct nd_plan *plan = planner->plan;

	plan->drains = calloc(plan->node_count, sizeof(*plan->drains));
	if (!plan->drains)
		return nd_fail(err, -ENOMEM, "planning threads");
	for (size_t i = 0; i < plan->node_count; i++)
		if (add_own_thread(planner, &plan->nodes[i], err) < 0)
			return err->code;
	/* There is a thread by now: the CPU this code runs on is allowed, and belongs to a node. */
	for (size_t i = 0; i < plan->node_count; i++)
		assign_owner(planner, &plan->nodes[i]);
	return 0;
}
