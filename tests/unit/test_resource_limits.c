/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/units.h"
#include "consumerd/engine/placement/resource_limits.h"
#include "tests/unit/scratch.h"

#include <inttypes.h>

static void set(const char *group, const char *name, uint64_t mebibytes)
{
	scratch_write(scratch_format("sys/fs/cgroup/%s/memory.%s", group, name),
		      scratch_format("%" PRIu64 "\n", mebibytes * ND_MIB));
}

static char *line(const char *key, uint64_t mebibytes)
{
	return scratch_format("%s %" PRIu64 "\n", key, mebibytes * ND_MIB);
}

/* Of 8000 MiB, 6000 are available and 100 are dirty. Slab has 900 to reclaim, and 50 not. */
static void make_machine(const char *memberships)
{
	scratch_write("proc/meminfo", "MemTotal: 8192000 kB\nMemAvailable: 6144000 kB\n"
				      "Dirty: 102400 kB\nWriteback: 0 kB\n"
				      "SReclaimable: 921600 kB\nSUnreclaim: 51200 kB\n");
	scratch_write("proc/self/cgroup", memberships);
}

static void expect(uint64_t limit, uint64_t available, uint64_t spare)
{
	const struct nd_memory_limits room = nd_memory_limits_at(scratch_root());

	assert_int_equal(room.limit, limit * ND_MIB);
	assert_int_equal(room.available, available * ND_MIB);
	assert_int_equal(room.spare, spare * ND_MIB);
}

static void without_limits_the_machine_decides(void **state)
{
	make_machine("0::/a\n");
	scratch_write("sys/fs/cgroup/a/memory.max", "max\n");
	scratch_write("sys/fs/cgroup/a/memory.high", "max\n");
	expect(8000, 6000, 5900);
}

static void cache_and_slab_are_free_unless_yet_to_be_written(void **state)
{
	make_machine("0::/a\n");
	set("a", "max", 1100);
	set("a", "current", 1090);
	scratch_write("sys/fs/cgroup/a/memory.stat",
		      scratch_format("anon 1\n%s%s%s%s%s", line("file_dirty", 30),
				     line("inactive_file", 100), line("active_file", 50),
				     line("slab_reclaimable", 400),
				     line("slab_unreclaimable", 20)));
	expect(1100, 560, 530);
}

static void the_high_mark_of_an_ancestor_limits_only_what_is_spare(void **state)
{
	make_machine("0::/a/b\n");
	set("a", "high", 1100);
	set("a", "current", 1040);
	expect(8000, 6000, 60);
	set("a", "current", 1200);
	expect(8000, 6000, 0);
}

static void version_1_takes_its_slab_from_the_machines_figures(void **state)
{
	make_machine("4:memory:/a/b\n0::/\n");
	set("memory/a", "limit_in_bytes", 1100);
	set("memory/a", "usage_in_bytes", 1090);
	set("memory/a", "kmem.usage_in_bytes", 800);
	expect(1100, 810, 760);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(without_limits_the_machine_decides),
		scratch_test(cache_and_slab_are_free_unless_yet_to_be_written),
		scratch_test(the_high_mark_of_an_ancestor_limits_only_what_is_spare),
		scratch_test(version_1_takes_its_slab_from_the_machines_figures),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
