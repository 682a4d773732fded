/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/placement/plan.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/engine/placement/planner.h"
#include "consumerd/engine/placement/sysfs.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

struct nd_plan_route {
	const struct nd_plan_node *node;
	unsigned turn; /* round-robin position among the node's disks and interfaces */
};

static int list_nodes(struct nd_planner *planner, struct nd_error *err)
{
	const struct nd_topology *topology = planner->topology;
	struct nd_plan *plan = planner->plan;

	plan->nodes = calloc(topology->node_count, sizeof(*plan->nodes));
	if (!plan->nodes)
		return nd_fail(err, -ENOMEM, "planning");
	for (size_t i = 0; i < topology->node_count; i++) {
		const struct nd_topology_node *node = &topology->nodes[i];

		if (nd_cpuset_is_empty(&node->cpus)) {
			fprintf(planner->notes, "Node %u has no CPUs, so it needs no thread.\n",
				node->id);
			continue;
		}
		nd_cpuset_add(&planner->nodes_with_cpus, node->id);
		plan->nodes[plan->node_count++] = (struct nd_plan_node){
			.id = (int)node->id,
			.cpus = nd_cpuset_and(&node->cpus, &topology->online),
			.offline_cpus = nd_cpuset_minus(&node->cpus, &topology->online),
		};
	}
	return 0;
}

static int check_overridden_nodes(const struct nd_planner *planner, struct nd_error *err)
{
	const struct nd_config *config = planner->config;

	for (size_t i = 0; i < config->nodes.count; i++) {
		const struct nd_config_node *node = &config->nodes.items[i];

		if (nd_cpuset_has(&planner->nodes_with_cpus, node->id))
			continue;
		nd_reject(err, -EINVAL, "%s node %u; the nodes with CPUs are %s",
			  nd_topology_node(planner->topology, node->id) ? "there are no CPUs on"
									: "this machine has no",
			  node->id, nd_cpuset_format(&planner->nodes_with_cpus).text);
		return nd_config_blame(config, &node->origin, err);
	}
	return 0;
}

static struct nd_cpuset nodes_with_usable_memory(const struct nd_topology *topology)
{
	struct nd_cpuset nodes = {0};

	for (size_t i = 0; i < topology->node_count; i++)
		if (topology->nodes[i].memory_bytes > 0)
			nd_cpuset_add(&nodes, topology->nodes[i].id);
	return nd_cpuset_and(&nodes, &topology->allowed_memory);
}

/* Memory on a node without CPUs is often of a slower kind, so it has to be strictly nearer. */
static unsigned choose_memory(const struct nd_planner *planner, unsigned id)
{
	const struct nd_topology *topology = planner->topology;
	struct nd_cpuset usable = nodes_with_usable_memory(topology);
	struct nd_cpuset ordinary = nd_cpuset_and(&usable, &planner->nodes_with_cpus);
	unsigned nearest = nd_topology_nearest(topology, id, &usable);

	if (nd_cpuset_is_empty(&ordinary))
		return nearest;

	unsigned usual = nd_topology_nearest(topology, id, &ordinary);
	if (nd_topology_distance(topology, id, nearest) < nd_topology_distance(topology, id, usual))
		return nearest;
	return usual;
}

static void place_memory(const struct nd_planner *planner, struct nd_plan_node *node)
{
	const struct nd_topology *topology = planner->topology;
	unsigned id = (unsigned)node->id;
	unsigned nearest = choose_memory(planner, id);

	node->memory_node = topology->numa ? (int)nearest : ND_NO_NODE;
	node->memory_bytes = nd_topology_node(topology, nearest)->memory_bytes;
	if (nearest != id)
		fprintf(planner->notes, "Node %u has no memory%s, so its rings lie on node %u.\n",
			id, nd_topology_node(topology, id)->memory_bytes ? " in the cpuset" : "",
			nearest);
}

/* A device of unknown node beats a remote one: it may be local, and it does not take bandwidth from
 * the node that owns the other. */
unsigned nd_planner_rank(const struct nd_planner *planner, const struct nd_cpuset *attached_to,
			 unsigned node)
{
	const struct nd_topology *topology = planner->topology;
	unsigned best = UINT_MAX;

	if (planner->plan->node_count == 1)
		return ND_RANK_LOCAL;
	nd_cpuset_for_each(attached, attached_to) {
		if (!nd_topology_node(topology, attached))
			continue;
		/* A device on a node without CPUs is local to the nearest node, or it would go
		 * unused. */
		if (nd_topology_nearest(topology, attached, &planner->nodes_with_cpus) == node)
			return ND_RANK_LOCAL;
		best = MIN(best, ND_RANK_REMOTE + nd_topology_distance(topology, node, attached));
	}
	return best == UINT_MAX ? ND_RANK_UNKNOWN : best;
}

/* A thread that drains several nodes has the reserves of all of them. */
static void plan_reserve(const struct nd_planner *planner, const struct nd_plan_node *node)
{
	const struct nd_config_node *own = nd_config_node(planner->config, (unsigned)node->id);
	struct nd_config_size size =
		own && own->reserve.given ? own->reserve : planner->config->reserve;
	struct nd_plan_drain *drain = &planner->plan->drains[node->drain];
	const struct nd_service_settings *service = &planner->config->service;

	drain->reserve.bytes += size.bytes;
	drain->reserve.given |= size.given;
	drain->reserve_takes_all = service->relay.collector_count > 0 || *service->collect.output;
	if (drain->node == node->id)
		drain->memory_node = node->memory_node;
}

/* Tracers make a ring for every possible CPU, but sysfs gives no node for one that is not plugged
 * in. Sharing them out keeps their rings from all filling one node's memory. */
static void share_out_absent_cpus(const struct nd_planner *planner)
{
	const struct nd_topology *topology = planner->topology;
	struct nd_cpuset absent = topology->possible;
	struct nd_plan *plan = planner->plan;
	size_t turn = 0;

	assert(plan->node_count > 0);
	for (size_t i = 0; i < topology->node_count; i++)
		absent = nd_cpuset_minus(&absent, &topology->nodes[i].cpus);
	nd_cpuset_for_each(cpu, &absent)
		nd_cpuset_add(&plan->nodes[turn++ % plan->node_count].offline_cpus, cpu);
	if (turn > 0 && plan->node_count > 1)
		fprintf(planner->notes,
			"CPU %s may be plugged in later, on any node; the nodes share their streams.\n",
			nd_cpuset_format(&absent).text);
}

static int index_routes(const struct nd_planner *planner, struct nd_error *err)
{
	struct nd_plan *plan = planner->plan;
	unsigned first_turn = 0;

	nd_cpuset_for_each(cpu, &planner->topology->possible)
		plan->route_count = cpu + 1;
	plan->routes = calloc(plan->route_count, sizeof(*plan->routes));
	if (!plan->routes)
		return nd_fail(err, -ENOMEM, "planning");

	/* Turns count online CPUs first, and run on from node to node, so that disks get equal
	 * loads however the CPUs are numbered and when several nodes share them. */
	for (size_t i = 0; i < plan->node_count; i++) {
		const struct nd_plan_node *node = &plan->nodes[i];
		unsigned turn = first_turn;

		nd_cpuset_for_each(cpu, &node->cpus)
			plan->routes[cpu] = (struct nd_plan_route){node, turn++};
		first_turn = turn;
		nd_cpuset_for_each(cpu, &node->offline_cpus)
			plan->routes[cpu] = (struct nd_plan_route){node, turn++};
	}
	return 0;
}

static int route_devices(const struct nd_planner *planner, struct nd_error *err)
{
	nd_sysfs_take_shortage();
	if (nd_planner_route_disks(planner, err) < 0 ||
	    nd_planner_route_interfaces(planner, err) < 0)
		return err->code;

	int code = nd_sysfs_take_shortage();
	return code < 0 ? nd_fail(err, code, "finding the nodes of disks and interfaces") : 0;
}

static int run_steps(struct nd_planner *planner, struct nd_error *err)
{
	const struct nd_config *config = planner->config;
	struct nd_plan *plan = planner->plan;

	plan->io = config->io;
	plan->service = config->service;
	plan->fifo_priority = config->fifo_priority;
	if (config->path && !(plan->config_path = strdup(config->path)))
		return nd_fail(err, -ENOMEM, "planning");
	if (list_nodes(planner, err) < 0 || check_overridden_nodes(planner, err) < 0 ||
	    nd_planner_place_threads(planner, err) < 0 || route_devices(planner, err) < 0)
		return err->code;
	for (size_t i = 0; i < plan->node_count; i++) {
		place_memory(planner, &plan->nodes[i]);
		plan_reserve(planner, &plan->nodes[i]);
	}
	share_out_absent_cpus(planner);
	return index_routes(planner, err);
}

int nd_plan_build(struct nd_plan **result, const struct nd_config *config,
		  const struct nd_topology *topology, struct nd_error *err)
{
	ND_CLEANUP(nd_plan_freep) struct nd_plan *plan = calloc(1, sizeof(*plan));
	struct nd_planner planner = {.plan = plan, .config = config, .topology = topology};
	size_t notes_size;

	planner.notes = plan ? open_memstream(&plan->notes, &notes_size) : NULL;
	if (!planner.notes)
		return nd_fail(err, -ENOMEM, "planning");

	int code = run_steps(&planner, err);
	if (!nd_file_close_text(planner.notes, &plan->notes) && code == 0)
		code = nd_fail(err, -ENOMEM, "planning");
	if (code == 0)
		*result = ND_TAKE(plan);
	return code;
}

int nd_plan_load(struct nd_plan **plan, const char *config_path, struct nd_error *err)
{
	ND_CLEANUP(nd_topology_deinit) struct nd_topology topology = {0};
	ND_CLEANUP(nd_config_deinit) struct nd_config config = {0};
	struct nd_affinity affinity;

	if (nd_config_load(&config, config_path, err) < 0 ||
	    nd_affinity_probe(&affinity, err) < 0 ||
	    nd_topology_read(&topology, "", &affinity, err) < 0)
		return err->code;
	return nd_plan_build(plan, &config, &topology, err);
}

void nd_plan_free(struct nd_plan *plan)
{
	if (!plan)
		return;
	for (size_t i = 0; i < plan->node_count; i++)
		free(plan->nodes[i].disks.items);
	for (size_t i = 0; i < plan->disk_count; i++)
		free(plan->disks[i].path);
	free(plan->routes);
	free(plan->notes);
	free(plan->disks);
	free(plan->interfaces);
	free(plan->nodes);
	free(plan->config_path);
	free(plan->drains);
	free(plan);
}

static struct nd_plan_route route_of(const struct nd_plan *plan, unsigned cpu)
{
	if (cpu < plan->route_count && plan->routes[cpu].node)
		return plan->routes[cpu];
	return (struct nd_plan_route){&plan->nodes[cpu % plan->node_count], cpu};
}

size_t nd_plan_drain_of(const struct nd_plan *plan, unsigned cpu)
{
	return route_of(plan, cpu).node->drain;
}

int nd_plan_memory_node_of(const struct nd_plan *plan, unsigned cpu)
{
	return route_of(plan, cpu).node->memory_node;
}

const struct nd_plan_disk *nd_plan_disk_of(const struct nd_plan *plan, unsigned cpu, unsigned shift)
{
	struct nd_plan_route route = route_of(plan, cpu);
	const struct nd_plan_disk_list *disks = &route.node->disks;

	if (disks->count == 0)
		return NULL;
	return &plan->disks[disks->items[((size_t)route.turn + shift) % disks->count]];
}

bool nd_plan_routes_to(const struct nd_plan *plan, unsigned cpu, const char *path)
{
	const struct nd_plan_disk_list *disks = &route_of(plan, cpu).node->disks;

	for (size_t i = 0; path && i < disks->count; i++)
		if (strcmp(plan->disks[disks->items[i]].path, path) == 0)
			return true;
	return !path && disks->count == 0;
}

int nd_plan_interface_of(const struct nd_plan *plan, unsigned cpu, unsigned shift)
{
	struct nd_plan_route route = route_of(plan, cpu);
	const struct nd_plan_node *node = route.node;

	if (node->interface_count == 0)
		return -1;
	return (int)node->interfaces[((size_t)route.turn + shift) % node->interface_count];
}
