/* SPDX-License-Identifier: GPL-2.0-only */
/* Plans for made-up machines, whose sysfs is a scratch folder. */
#include "common/cleanup.h"
#include "consumerd/engine/placement/plan.h"
#include "consumerd/tools/check/check.h"
#include "tests/unit/scratch.h"

#include <limits.h>

#define CPUS "sys/devices/system/cpu"
#define NODES "sys/devices/system/node"
#define PLAN ND_CLEANUP(nd_plan_freep) struct nd_plan *

/* The folder "a@0-1" is attached to nodes 0 and 1. */
static void storage_by_name(struct nd_storage *storage, const char *root, const char *path)
{
	struct nd_error err;
	const char *nodes = strchr(path, '@');

	strcpy(storage->device, "sda");
	assert_int_equal(nd_cpuset_parse(nodes ? nodes + 1 : "", &storage->nodes, &err), 0);
}

struct setting {
	const char *config;
	const char *cpuset;   /* default: every online CPU */
	const char *affinity; /* default: the cpuset */
};

static struct nd_cpuset set_of(const char *text)
{
	struct nd_cpuset set;
	struct nd_error err;

	assert_int_equal(nd_cpuset_parse(text, &set, &err), 0);
	return set;
}

static const char *online_cpus;

static void add_machine(const char *nodes, const char *online, const char *possible)
{
	if (nodes)
		scratch_write(NODES "/online", nodes);
	scratch_write(CPUS "/online", online);
	scratch_write(CPUS "/possible", possible);
	scratch_write(CPUS "/nohz_full", "(null)\n");
	online_cpus = online;
}

static void add_node(unsigned id, const char *cpus, unsigned gib, const char *distances)
{
	scratch_write(scratch_format(NODES "/node%u/cpulist", id), cpus);
	scratch_write(scratch_format(NODES "/node%u/distance", id), distances);
	scratch_write(scratch_format(NODES "/node%u/meminfo", id),
		      scratch_format("Node %u MemTotal:  %u kB\n", id, gib << 20));
}

static void add_two_nodes(void)
{
	add_machine("0-1", "0-7", "0-7");
	add_node(0, "0-3", 4, "10 21");
	add_node(1, "4-7", 4, "21 10");
}

/* Nodes 0 and 8 are near each other, as are 2 and 9. */
static void add_four_nodes_with_holes(void)
{
	add_machine("0,2,8-9", "0-1,4-5,16-17,40-41", "0-1,4-5,16-17,40-41");
	add_node(0, "0-1", 4, "10 32 12 32");
	add_node(2, "4-5", 4, "32 10 32 12");
	add_node(8, "16-17", 4, "12 32 10 32");
	add_node(9, "40-41", 4, "32 12 32 10");
}

static int try_plan(struct nd_plan **plan, struct setting setting, struct nd_error *err)
{
	ND_CLEANUP(nd_topology_deinit) struct nd_topology topology = {0};
	ND_CLEANUP(nd_config_deinit) struct nd_config config = {0};
	const char *cpuset = setting.cpuset ?: online_cpus;
	struct nd_affinity affinity = {set_of(cpuset), set_of(setting.affinity ?: cpuset)};

	scratch_write("c.yaml", setting.config ?: "");
	assert_int_equal(nd_config_load(&config, "c.yaml", err), 0);
	assert_int_equal(nd_topology_read(&topology, scratch_root(), &affinity, err), 0);
	topology.find_storage = storage_by_name;
	return nd_plan_build(plan, &config, &topology, err);
}

static struct nd_plan *plan_for(struct setting setting)
{
	struct nd_plan *plan = NULL;
	struct nd_error err;

	if (try_plan(&plan, setting, &err) < 0)
		fail_msg("%s", err.text);
	return plan;
}

static struct nd_plan *plan_with_disks(const char *disks, const char *more)
{
	for (char *rest = scratch_format("%s", disks), *name; (name = strsep(&rest, ", "));)
		if (*name)
			scratch_folder(name);
	return plan_for((struct setting){.config = scratch_format("disks: [%s]\n%s", disks, more)});
}

static void assert_refused(struct setting setting, const char *message)
{
	PLAN plan = NULL;
	struct nd_error err;

	assert_true(try_plan(&plan, setting, &err) < 0);
	assert_contains(err.text, message);
}

static void assert_route(const struct nd_plan *plan, unsigned cpu, int thread, const char *runs_on,
			 int memory)
{
	const struct nd_plan_drain *drain = &plan->drains[nd_plan_drain_of(plan, cpu)];

	assert_int_equal(drain->node, thread);
	assert_string_equal(nd_cpuset_format(&drain->runs_on).text, runs_on);
	assert_int_equal(nd_plan_memory_node_of(plan, cpu), memory);
}

static const char *disk_of(const struct nd_plan *plan, unsigned cpu, unsigned shift)
{
	const struct nd_plan_disk *disk = nd_plan_disk_of(plan, cpu, shift);

	return disk ? basename(disk->path) : "own folder";
}

static void numbers_may_have_holes(void **state)
{
	add_four_nodes_with_holes();
	PLAN plan = plan_for((struct setting){0});

	assert_int_equal(plan->drain_count, 4);
	assert_route(plan, 1, 0, "0-1", 0);
	assert_route(plan, 4, 2, "4-5", 2);
	assert_route(plan, 17, 8, "16-17", 8);
	assert_route(plan, 41, 9, "40-41", 9);
	assert_string_equal(disk_of(plan, 0, 0), "own folder");
	assert_string_equal(plan->notes, "");
	for (unsigned cpu = 0; cpu < 100; cpu++) {
		assert_uint_in_range(nd_plan_drain_of(plan, cpu), 0, 3);
		assert_uint_in_range(nd_plan_drain_of(plan, UINT_MAX - cpu), 0, 3);
	}
}

static void offline_cpus_stay_with_their_node_and_absent_ones_are_shared(void **state)
{
	add_machine("0-2", "0-2", "0-8");
	add_node(0, "0-1", 4, "10 21 31");
	add_node(1, "2", 4, "21 10 21");
	add_node(2, "\n", 4, "31 21 10");
	scratch_link(NODES "/node1/cpu3", CPUS "/cpu3");
	scratch_link(NODES "/node2/cpu4", CPUS "/cpu4");
	PLAN plan = plan_for((struct setting){0});

	assert_int_equal(plan->drain_count, 2);
	assert_route(plan, 3, 1, "2", 1);
	assert_route(plan, 4, 1, "2", 2);
	assert_route(plan, 5, 0, "0-1", 0);
	assert_route(plan, 6, 1, "2", 1);
	assert_contains(plan->notes, "Node 2's CPUs are offline");
	assert_contains(plan->notes, "CPU 5-8 may be plugged in later");
	assert_refused((struct setting){.config = "nodes: {1: {cpus: 3}}"}, "CPU 3 is offline");
}

static void nodes_may_lack_memory_or_cpus(void **state)
{
	add_machine("0-3", "0-5", "0-5");
	add_node(0, "\n", 64, "10 40 40 30");
	add_node(1, "0-1", 4, "40 10 21 12");
	add_node(2, "2-3", 4, "40 21 10 21");
	add_node(3, "4-5", 0, "30 12 21 10");
	PLAN plan = plan_with_disks("far@0, near@2", "");

	assert_int_equal(plan->drain_count, 3);
	assert_route(plan, 4, 3, "4-5", 1);
	assert_string_equal(disk_of(plan, 4, 0), "far@0");
	assert_refused((struct setting){.config = "nodes: {0: {cpus: 1}}"},
		       "c.yaml:1: nodes.0: there are no CPUs on node 0");
}

static void memory_without_cpus_is_used_only_if_nearer(void **state)
{
	add_machine("0-3", "0-2", "0-2");
	add_node(0, "0", 4, "10 20 20 20");
	add_node(1, "1", 0, "20 10 20 12");
	add_node(2, "2", 0, "20 20 10 20");
	add_node(3, "\n", 64, "20 12 20 10");
	PLAN plan = plan_for((struct setting){0});

	assert_route(plan, 1, 1, "1", 3);
	assert_route(plan, 2, 2, "2", 0);
}

static void a_cpuset_may_omit_cpus_or_memory(void **state)
{
	add_four_nodes_with_holes();
	scratch_write("proc/self/status", "Name:\tx\nMems_allowed_list:\t8-9\nvoluntary:\t1\n");
	PLAN plan = plan_for((struct setting){.cpuset = "1,4-5"});

	assert_int_equal(plan->drain_count, 2);
	assert_route(plan, 0, 0, "1", 8);
	assert_route(plan, 4, 2, "4-5", 9);
	assert_route(plan, 16, 0, "1", 8);
	assert_route(plan, 40, 2, "4-5", 9);
	assert_contains(plan->notes, "Node 9's CPUs are outside the cpuset");
	assert_contains(plan->notes, "Node 0 has no memory in the cpuset");
}

static void a_kernel_without_numa_is_one_node(void **state)
{
	add_machine(NULL, "0-2", "0-7");
	PLAN plan = plan_with_disks("a, b@1", "");

	assert_int_equal(plan->drain_count, 1);
	assert_route(plan, 7, 0, "0-2", ND_NO_NODE);
	assert_string_equal(disk_of(plan, 0, 0), "a");
	assert_string_equal(disk_of(plan, 1, 0), "b@1");
}

static void without_sysfs_the_scheduler_knows_enough(void **state)
{
	PLAN plan = plan_for((struct setting){.cpuset = "2-3"});

	assert_route(plan, 0, 0, "2-3", ND_NO_NODE);
}

static void threads_keep_off_isolated_cpus_where_they_can(void **state)
{
	add_two_nodes();
	scratch_write(CPUS "/isolated", "2,4-7\n");
	scratch_write(CPUS "/nohz_full", "3,5-7\n");
	PLAN plan = plan_for((struct setting){.affinity = "0-1,3"});
	PLAN pinned_to_isolated = plan_for((struct setting){.affinity = "2"});

	assert_route(plan, 3, 0, "0-1", 0);
	assert_route(plan, 7, 1, "4", 1);
	assert_contains(plan->notes, "Node 1 has only isolcpus or nohz_full CPUs");
	assert_route(pinned_to_isolated, 2, 0, "0-1", 0);
}

static void affinity_narrows_a_node_but_does_not_drop_one(void **state)
{
	add_two_nodes();
	PLAN plan = plan_for((struct setting){.affinity = "1"});

	assert_route(plan, 0, 0, "1", 0);
	assert_route(plan, 4, 1, "4-7", 1);
	assert_contains(plan->notes, "Node 1's thread runs outside this process's CPU affinity");
}

static void given_cpus_beat_everything_but_the_cpuset(void **state)
{
	add_two_nodes();
	scratch_write(CPUS "/isolated", "3\n");
	PLAN plan = plan_for((struct setting){.config = "nodes: {0: {cpus: 3}, 1: {cpus: [1, 4]}}",
					      .cpuset = "0-3",
					      .affinity = "0"});

	assert_route(plan, 0, 0, "3", 0);
	assert_route(plan, 4, 1, "1", 1);
	assert_contains(plan->notes, "cannot use CPU 4");
	assert_contains(plan->notes, "may run off its node, on CPU 1");
	assert_refused((struct setting){.config = "nodes:\n 1:\n  cpus: 4", .cpuset = "0-3"},
		       "c.yaml:3: nodes.1.cpus: CPU 4 is outside this process's cpuset, 0-3");
	assert_refused((struct setting){.config = "nodes: {1: {cpus: 7-9}}"}, "has no CPU 8-9");
	assert_refused(
		(struct setting){.config = "nodes: {2: }"},
		"c.yaml:1: nodes.2: this machine has no node 2; the nodes with CPUs are 0-1");
}

static void nodes_use_their_own_disks_or_the_nearest(void **state)
{
	add_four_nodes_with_holes();
	PLAN plan = plan_with_disks("a@9, b@0, c@0", "");

	assert_string_equal(disk_of(plan, 0, 0), "b@0");
	assert_string_equal(disk_of(plan, 1, 0), "c@0");
	assert_string_equal(disk_of(plan, 0, 1), "c@0");
	assert_string_equal(disk_of(plan, 4, 0), "a@9");
	assert_string_equal(disk_of(plan, 17, 0), "c@0");
	assert_string_equal(disk_of(plan, 40, 1), "a@9");
	assert_contains(plan->notes, "Node 2 has no disk of its own and uses the nearest");
}

static void a_disk_of_unknown_node_serves_nodes_without_one(void **state)
{
	add_two_nodes();
	PLAN needed = plan_with_disks("a@0, b", "");
	PLAN idle = plan_with_disks("raid@0-1, b", "");

	assert_string_equal(disk_of(needed, 1, 0), "a@0");
	assert_string_equal(disk_of(needed, 4, 0), "b");
	assert_string_equal(disk_of(needed, 5, 0), "b");
	assert_string_equal(disk_of(idle, 1, 0), "raid@0-1");
	assert_string_equal(disk_of(idle, 5, 0), "raid@0-1");
	assert_contains(idle->notes, "/b serves no node");
}

static void shared_disks_get_equal_loads(void **state)
{
	add_machine("0-1", "0-1", "0-1");
	add_node(0, "0", 4, "10 21");
	add_node(1, "1", 4, "21 10");
	PLAN plan = plan_with_disks("a, b", "");

	assert_string_not_equal(disk_of(plan, 0, 0), disk_of(plan, 1, 0));
}

static void given_disks_replace_a_nodes_own(void **state)
{
	add_four_nodes_with_holes();
	PLAN plan = plan_with_disks("a@0, b@2",
				    "nodes: {0: {disks: b@2}, 8: {disks: []}, 9: {disks: }}");

	assert_int_equal(plan->disk_count, 2);
	assert_string_equal(disk_of(plan, 0, 0), "b@2");
	assert_string_equal(disk_of(plan, 16, 0), "own folder");
	assert_string_equal(disk_of(plan, 40, 0), "b@2");
}

static void unusable_disks_are_refused(void **state)
{
	static const char *const cases[][2] = {
		{"disks:\n - a\n - gone", "c.yaml:3: disks: /"},
		{"nodes: {1: {disks: gone}}", "/gone: No such file or directory"},
		{"disks: c.yaml", "/c.yaml: Not a directory"},
		{"disks: [a, link/]", "/a is listed twice"},
		{"disks: /proc", "/proc is not writable"},
		{"disks: /tmp, /var", "write several folders as [A, B]"},
	};

	add_two_nodes();
	scratch_folder("a");
	scratch_link("link", "a");
	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++)
		assert_refused((struct setting){.config = cases[i][0]}, cases[i][1]);
}

static void sixteen_nodes_of_32_interleaved_cpus(void **state)
{
	const char *cpus[16], *disks = "";

	add_machine("0-15", "0-511", "0-511");
	for (unsigned node = 0; node < 16; node++) {
		const char *distances = "";

		cpus[node] = scratch_format("%u", node);
		for (unsigned cpu = node + 16; cpu < 512; cpu += 16)
			cpus[node] = scratch_format("%s,%u", cpus[node], cpu);
		for (unsigned to = 0; to < 16; to++)
			distances = scratch_format("%s %d", distances,
						   to == node		? 10
						   : to / 4 == node / 4 ? 12
									: 32);
		add_node(node, cpus[node], 64, distances);
		if (node % 4 == 1)
			disks = scratch_format("%s0@%u, 1@%u, ", disks, node, node);
	}
	PLAN plan = plan_with_disks(disks, "");

	assert_int_equal(plan->drain_count, 16);
	for (unsigned cpu = 0; cpu < 512; cpu++) {
		unsigned node = cpu % 16;

		assert_route(plan, cpu, (int)node, cpus[node], (int)node);
		assert_string_equal(disk_of(plan, cpu, 0),
				    scratch_format("%u@%u", cpu / 16 % 2, node / 4 * 4 + 1));
	}
}

static void the_table_has_a_row_for_each_node(void **state)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	size_t size;

	add_two_nodes();
	PLAN plan = plan_for((struct setting){.config = "priority: fifo:5", .cpuset = "1-2"});
	FILE *out = open_memstream(&text, &size);
	nd_plan_print(plan, out);
	fclose(out);
	assert_contains(text,
			"c.yaml (io: auto, priority: fifo:5)\n"
			"NODE  CPUS  THREAD RUNS ON     RING MEMORY     DISKS\n"
			"0     0-3   1-2                node 0 (4 GiB)  the trace's own folder\n"
			"1     4-7   (node 0's thread)  node 1 (4 GiB)  the trace's own folder\n"
			"\nNode 1's CPUs are outside the cpuset");
}

static void the_probe_sees_past_affinity_and_leaves_it_alone(void **state)
{
	struct nd_affinity before, narrowed, after;
	struct nd_cpuset one = {0};
	struct nd_error err;

	assert_int_equal(nd_affinity_probe(&before, &err), 0);
	nd_cpuset_add(&one, nd_cpuset_next(&before.inherited, 0));
	assert_int_equal(sched_setaffinity(0, sizeof(one.mask), one.mask), 0);
	assert_int_equal(nd_affinity_probe(&narrowed, &err), 0);
	assert_int_equal(nd_affinity_probe(&after, &err), 0);
	assert_memory_equal(&narrowed.allowed, &before.allowed, sizeof(one));
	assert_memory_equal(&after.inherited, &one, sizeof(one));
}

static void add_interface(const char *name, const char *folder)
{
	scratch_folder(scratch_format("sys/devices/%s/net/%s", folder, name));
	scratch_link(scratch_format("sys/class/net/%s", name),
		     scratch_format("sys/devices/%s/net/%s", folder, name));
}

static const char *interface_of(const struct nd_plan *plan, unsigned cpu)
{
	int index = nd_plan_interface_of(plan, cpu, 0);

	return index < 0 ? "" : plan->interfaces[index].name;
}

static void nodes_share_out_their_own_interfaces(void **state)
{
	add_two_nodes();
	scratch_write("sys/devices/pci0/numa_node", "0\n");
	scratch_write("sys/devices/pci1/numa_node", "1\n");
	add_interface("a0", "pci0/card");
	add_interface("b0", "pci0/card");
	add_interface("a1", "pci1/card");
	add_interface("bond", "virtual");
	scratch_link("sys/devices/virtual/net/bond/lower_a1", "sys/devices/pci1/card/net/a1");

	PLAN plan = plan_for((struct setting){.config = "interfaces: [bond, a0, b0]"});
	assert_string_equal(interface_of(plan, 0), "a0");
	assert_string_equal(interface_of(plan, 1), "b0");
	assert_string_equal(interface_of(plan, 4), "bond");
	assert_string_equal(interface_of(plan, 5), "bond");
	assert_string_equal(plan->notes, "");

	PLAN lopsided = plan_for(
		(struct setting){.config = "interfaces: a1\nnodes: {1: {interfaces: []}}"});
	assert_string_equal(interface_of(lopsided, 0), "a1");
	assert_string_equal(interface_of(lopsided, 4), "");
	assert_non_null(strstr(lopsided->notes, "Node 0 has no interface of its own"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(numbers_may_have_holes),
		scratch_test(offline_cpus_stay_with_their_node_and_absent_ones_are_shared),
		scratch_test(nodes_may_lack_memory_or_cpus),
		scratch_test(memory_without_cpus_is_used_only_if_nearer),
		scratch_test(a_cpuset_may_omit_cpus_or_memory),
		scratch_test(a_kernel_without_numa_is_one_node),
		scratch_test(without_sysfs_the_scheduler_knows_enough),
		scratch_test(threads_keep_off_isolated_cpus_where_they_can),
		scratch_test(affinity_narrows_a_node_but_does_not_drop_one),
		scratch_test(given_cpus_beat_everything_but_the_cpuset),
		scratch_test(nodes_use_their_own_disks_or_the_nearest),
		scratch_test(a_disk_of_unknown_node_serves_nodes_without_one),
		scratch_test(shared_disks_get_equal_loads),
		scratch_test(given_disks_replace_a_nodes_own),
		scratch_test(unusable_disks_are_refused),
		scratch_test(nodes_share_out_their_own_interfaces),
		scratch_test(sixteen_nodes_of_32_interleaved_cpus),
		scratch_test(the_table_has_a_row_for_each_node),
		cmocka_unit_test(the_probe_sees_past_affinity_and_leaves_it_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
