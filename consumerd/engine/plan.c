/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/plan.h"

#include <errno.h>
#include <numa.h>
#include <stdlib.h>

static int node_of(unsigned cpu)
{
	return numa_available() < 0 || cpu >= ND_MAX_CPUS ? ND_NO_NODE : numa_node_of_cpu((int)cpu);
}

static struct nd_plan_drain *drain_for(struct nd_plan *plan, int node)
{
	for (size_t i = 0; i < plan->drain_count; i++)
		if (plan->drains[i].node == node)
			return &plan->drains[i];
	plan->drains[plan->drain_count].node = node;
	return &plan->drains[plan->drain_count++];
}

int nd_plan_load(struct nd_plan **result, const char *config_path, struct nd_error *err)
{
	struct nd_cpuset allowed;

	if (config_path)
		return nd_reject(err, -ENOTSUP, "%s: this build reads no configuration",
				 config_path);
	if (sched_getaffinity(0, sizeof(allowed.mask), allowed.mask) < 0)
		return nd_fail(err, -errno, "reading the CPU affinity");

	struct nd_plan *plan = calloc(1, sizeof(*plan));
	if (plan)
		plan->drains = calloc(nd_cpuset_count(&allowed), sizeof(*plan->drains));
	if (!plan || !plan->drains) {
		free(plan);
		return nd_fail(err, -ENOMEM, "planning");
	}
	nd_cpuset_for_each(cpu, &allowed) {
		int node = node_of(cpu);

		nd_cpuset_add(&drain_for(plan, node < 0 ? 0 : node)->runs_on, cpu);
	}
	*result = plan;
	return 0;
}

void nd_plan_free(struct nd_plan *plan)
{
	if (plan)
		free(plan->drains);
	free(plan);
}

size_t nd_plan_drain_of(const struct nd_plan *plan, unsigned cpu)
{
	int node = node_of(cpu);

	for (size_t i = 0; i < plan->drain_count; i++)
		if (plan->drains[i].node == node)
			return i;
	return 0;
}

int nd_plan_memory_node_of(const struct nd_plan *plan, unsigned cpu)
{
	return numa_available() < 0 ? ND_NO_NODE : plan->drains[nd_plan_drain_of(plan, cpu)].node;
}

const struct nd_plan_disk *nd_plan_disk_of(const struct nd_plan *plan, unsigned cpu, unsigned shift)
{
	return NULL;
}
