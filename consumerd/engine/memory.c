/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/memory.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

#define HUGE_PAGE (2 * ND_MIB)
#define SLOW_HUGE_PAGE (50 * ND_MILLISECOND)

enum {
	MAX_NODES = 1024
};

static uint64_t available_memory(void)
{
	static const char key[] = "MemAvailable:";
	FILE *meminfo = fopen("/proc/meminfo", "re");
	uint64_t bytes = UINT64_MAX;
	char line[128];

	while (meminfo && fgets(line, sizeof(line), meminfo))
		if (strncmp(line, key, strlen(key)) == 0)
			bytes = strtoull(line + strlen(key), NULL, 10) * ND_KIB;
	if (meminfo)
		fclose(meminfo);
	return bytes;
}

int nd_memory_check_available(uint64_t bytes, struct nd_error *err)
{
	uint64_t available = available_memory();

	if (bytes > available)
		return nd_reject(err, -ENOMEM, "its rings need %s of memory, and %s is available",
				 nd_size_format(bytes).text, nd_size_format(available).text);
	return 0;
}

/* The policy belongs to the file, and outlives this mapping. */
static int prefer_node(int fd, size_t size, unsigned node)
{
	unsigned long nodes[MAX_NODES / LONG_BIT] = {0};
	void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (mapping == MAP_FAILED)
		return -errno;
	nodes[node / LONG_BIT] = 1UL << (node % LONG_BIT);
	int r = mbind(mapping, size, MPOL_PREFERRED, nodes, MAX_NODES + 1, 0) < 0 ? -errno : 0;
	munmap(mapping, size);
	return r;
}

static void fill_from(const struct nd_cpuset *cpus, int fd, size_t size)
{
	struct nd_cpuset before;

	if (sched_getaffinity(0, sizeof(before.mask), before.mask) < 0 ||
	    nd_thread_pin(pthread_self(), cpus) < 0)
		return;
	fallocate(fd, 0, 0, (off_t)size);
	nd_thread_pin(pthread_self(), &before);
}

void nd_memory_place_file(const struct nd_plan *plan, unsigned cpu, int fd, size_t size)
{
	int node = nd_plan_memory_node_of(plan, cpu);

	if (node == ND_NO_NODE || node >= MAX_NODES)
		return;
	int r = prefer_node(fd, size, (unsigned)node);
	if (r == 0)
		return;
	nd_log_warning_once(
		"placing rings by first touch, which cannot reach a node outside our CPUs: mbind: %s",
		strerror(-r));
	fill_from(&plan->drains[nd_plan_drain_of(plan, cpu)].runs_on, fd, size);
}

uint8_t *nd_memory_map_file(int fd, size_t size)
{
	size_t mapped_size = ND_ROUND_UP(size, (size_t)getpagesize());
	uint8_t *room =
		mmap(NULL, mapped_size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (room == MAP_FAILED)
		return NULL;
	size_t before = -(uintptr_t)room % HUGE_PAGE;
	uint8_t *start = room + before;
	if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
	    MAP_FAILED) {
		munmap(room, mapped_size + HUGE_PAGE);
		return NULL;
	}
	munmap(room, before);
	munmap(start + mapped_size, HUGE_PAGE - before);
	return start;
}

/* The kernel takes the huge page from the node of the small one that it replaces. */
static bool collapse(int fd, uint8_t *mapping, size_t offset)
{
	uint64_t start = nd_now();

	return fallocate(fd, 0, (off_t)offset, 1) == 0 &&
	       madvise(mapping + offset, HUGE_PAGE, MADV_COLLAPSE) == 0 &&
	       nd_now() - start < SLOW_HUGE_PAGE;
}

bool nd_memory_use_huge_pages(int fd, size_t size)
{
	uint8_t *mapping = ftruncate(fd, (off_t)size) == 0 ? nd_memory_map_file(fd, size) : NULL;
	bool easy = mapping;

	for (size_t offset = 0; easy && offset + HUGE_PAGE <= size; offset += HUGE_PAGE)
		easy = collapse(fd, mapping, offset);
	if (mapping)
		munmap(mapping, size);
	return easy;
}
