/* SPDX-License-Identifier: GPL-2.0-only */
/* The steps of nd_plan_build. Each finds plan->nodes listed, and fills in its own fields. */
#pragma once

#include "consumerd/engine/placement/plan.h"

#include <stdio.h>

struct nd_planner {
	struct nd_plan *plan;
	const struct nd_config *config;
	const struct nd_topology *topology;
	struct nd_cpuset nodes_with_cpus; /* the ids of plan->nodes */
	FILE *notes;			  /* becomes plan->notes */
};

int nd_planner_place_threads(const struct nd_planner *planner, struct nd_error *err);
int nd_planner_route_disks(const struct nd_planner *planner, struct nd_error *err);
int nd_planner_route_interfaces(const struct nd_planner *planner, struct nd_error *err);

/* How well a device suits a node; lower is better. The distance is added to ND_RANK_REMOTE. */
enum nd_rank {
	ND_RANK_LOCAL,
	ND_RANK_UNKNOWN,
	ND_RANK_REMOTE
};

unsigned nd_planner_rank(const struct nd_planner *planner, const struct nd_cpuset *attached_to,
			 unsigned node);
