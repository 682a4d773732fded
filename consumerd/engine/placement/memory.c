/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/placement/memory.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "consumerd/engine/placement/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/memfd.h>
#include <linux/mman.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define FREE_HUGE_PAGES "/hugepages/hugepages-2048kB/free_hugepages"
#define SLOW_HUGE_PAGE (50 * ND_MILLISECOND)

enum {
	MAX_NODES = 1024
};

void nd_memory_drop_inherited_policy(void)
{
	set_mempolicy(MPOL_DEFAULT, NULL, 0);
}

static int prefer_node(void *mapping, size_t size, int node)
{
	unsigned long nodes[MAX_NODES / LONG_BIT] = {0};

	if (node == ND_NO_NODE || node >= MAX_NODES)
		return 0;
	nodes[node / LONG_BIT] = 1UL << (node % LONG_BIT);
	return mbind(mapping, size, MPOL_PREFERRED, nodes, MAX_NODES + 1, 0) < 0 ? -errno : 0;
}

static uint8_t *on_node(void *mapping, size_t size, int node)
{
	if (!mapping || mapping == MAP_FAILED)
		return NULL;
	prefer_node(mapping, size, node);
	return mapping;
}

uint8_t *nd_memory_map(size_t size, int node)
{
	return on_node(mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
		       size, node);
}

/* A new memfd has mode 0777, so anyone who can reach it through /proc could open it. */
int nd_memory_new_file(const char *name, unsigned flags)
{
	ND_CLEANUP(nd_closep) int fd = memfd_create(name, MFD_CLOEXEC | flags);

	return fd < 0 || fchmod(fd, 0600) < 0 ? -errno : nd_take_fd(&fd);
}

/* RLIMIT_FSIZE binds a named memory file, but not the one behind a shared anonymous mapping. */
static uint8_t *map_reserve(const char *name, size_t size, int node, bool reserved_pages, int *file)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	getrlimit(RLIMIT_FSIZE, &limit);
	if (size > limit.rlim_cur)
		return reserved_pages ? NULL : on_node(nd_memory_map_file(-1, size), size, node);

	ND_CLEANUP(nd_closep)
	int fd = nd_memory_new_file(name, reserved_pages ? MFD_HUGETLB | MFD_HUGE_2MB : 0);
	if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
		return NULL;

	uint8_t *bytes = on_node(nd_memory_map_file(fd, size), size, node);
	if (bytes)
		*file = nd_take_fd(&fd);
	return bytes;
}

uint8_t *nd_memory_map_reserve(const char *name, size_t size, int node, int *file)
{
	return map_reserve(name, size, node, false, file);
}

uint8_t *nd_memory_map_reserved_huge_pages(size_t size, int node, int *file)
{
	ND_CLEANUP(nd_freep)
	char *free_pages =
		node == ND_NO_NODE
			? nd_sysfs_read("/sys/kernel/mm" FREE_HUGE_PAGES)
			: nd_sysfs_read("/sys/devices/system/node/node%d" FREE_HUGE_PAGES, node);

	if (!free_pages || strtoull(free_pages, NULL, 10) < size / ND_HUGE_PAGE)
		return NULL;

	uint8_t *mapping = map_reserve(ND_RESERVE_NAME, size, node, true, file);
	if (mapping && madvise(mapping, size, MADV_POPULATE_WRITE) < 0) {
		munmap(mapping, size);
		nd_closep(file);
		return NULL;
	}
	return mapping;
}

/* The policy belongs to the file, and outlives this mapping. */
static int prefer_node_for_file(int fd, size_t size, int node)
{
	void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (mapping == MAP_FAILED)
		return -errno;
	int r = prefer_node(mapping, size, node);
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

void nd_memory_place_file(const struct nd_plan *plan, unsigned cpu, int fd, size_t size,
			  bool on_demand)
{
	int r = prefer_node_for_file(fd, size, nd_plan_memory_node_of(plan, cpu));

	if (r == 0 || on_demand) /* the first to touch such a page is its CPU's writer */
		return;
	nd_log_warning_once(
		"placing rings by first touch, which cannot reach a node outside our CPUs: mbind: %s",
		strerror(-r));
	fill_from(&plan->drains[nd_plan_drain_of(plan, cpu)].runs_on, fd, size);
}

uint8_t *nd_memory_map_file(int fd, size_t size)
{
	size_t mapped_size = ND_ROUND_UP(size, (size_t)getpagesize());
	uint8_t *area = mmap(NULL, mapped_size + ND_HUGE_PAGE, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (area == MAP_FAILED)
		return NULL;
	size_t before = -(uintptr_t)area % ND_HUGE_PAGE;
	uint8_t *start = area + before;
	int flags = MAP_SHARED | MAP_FIXED | (fd < 0 ? MAP_ANONYMOUS | MAP_NORESERVE : 0);
	if (mmap(start, size, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED) {
		munmap(area, mapped_size + ND_HUGE_PAGE);
		return NULL;
	}
	munmap(area, before);
	munmap(start + mapped_size, ND_HUGE_PAGE - before);
	return start;
}

/* The kernel takes the huge page from the node of the small one that it replaces. */
static bool collapse(uint8_t *extent)
{
	uint64_t start = nd_now();

	return madvise(extent, 1, MADV_POPULATE_WRITE) == 0 &&
	       madvise(extent, ND_HUGE_PAGE, MADV_COLLAPSE) == 0 &&
	       nd_now() - start < SLOW_HUGE_PAGE;
}

int nd_memory_fill(uint8_t *extent, bool *huge)
{
	*huge = *huge && collapse(extent);
	if (madvise(extent, ND_HUGE_PAGE, MADV_POPULATE_WRITE) == 0)
		return 0;
	if (errno != EINVAL)
		return -errno;
	/* Before Linux 5.14. Reading fills a memory file too, and disturbs no writer. */
	for (size_t at = 0; at < ND_HUGE_PAGE; at += (size_t)getpagesize())
		(void)*(volatile uint8_t *)(extent + at);
	return 0;
}

static bool use_huge_pages(int fd, size_t size)
{
	uint8_t *mapping = ftruncate(fd, (off_t)size) == 0 ? nd_memory_map_file(fd, size) : NULL;
	bool collapsed = mapping;

	for (size_t offset = 0; collapsed && offset + ND_HUGE_PAGE <= size; offset += ND_HUGE_PAGE)
		collapsed = collapse(mapping + offset);
	if (mapping)
		munmap(mapping, size);
	return collapsed;
}

int nd_memory_new_ring_file(const struct nd_plan *plan, unsigned cpu, size_t size, bool on_demand,
			    bool *huge, struct nd_error *err)
{
	char name[32];

	snprintf(name, sizeof(name), "numadrain-ring-%u", cpu);
	ND_CLEANUP(nd_closep) int fd = nd_memory_new_file(name, MFD_ALLOW_SEALING);
	if (fd < 0)
		return nd_fail(err, fd, "making a ring's file");
	nd_memory_place_file(plan, cpu, fd, size, on_demand);
	*huge = *huge && use_huge_pages(fd, size);
	return nd_take_fd(&fd);
}
