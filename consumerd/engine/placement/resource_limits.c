/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/placement/resource_limits.h"

#include "common/cleanup.h"
#include "common/units.h"
#include "consumerd/engine/placement/plan.h"
#include "consumerd/engine/placement/sysfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

/* More than any machine has, and yet it can be summed over all nodes. */
#define UNKNOWN (UINT64_MAX / ND_MAX_CPUS)

/* Page tables and the traced programs need some too: this part of what is available is left. */
enum {
	HEADROOM_ONE_IN = 16
};

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct hierarchy {
	const char *marker; /* in /proc/self/cgroup */
	const char *mount, *limit, *usage;
	const char *high, *kernel_usage;		   /* each version has one of these */
	const char *const *reclaimable, *const *unwritten; /* in memory.stat */
} hierarchies[] = {
	{
		.marker = "0::",
		.mount = "/sys/fs/cgroup",
		.limit = "memory.max",
		.usage = "memory.current",
		.high = "memory.high",
		.reclaimable = KEYS("\nactive_file ", "\ninactive_file ", "\nslab_reclaimable "),
		.unwritten = KEYS("\nfile_dirty ", "\nfile_writeback "),
	},
	{
		.marker = ":memory:",
		.mount = "/sys/fs/cgroup/memory",
		.limit = "memory.limit_in_bytes",
		.usage = "memory.usage_in_bytes",
		.kernel_usage = "memory.kmem.usage_in_bytes",
		.reclaimable = KEYS("\ntotal_active_file ", "\ntotal_inactive_file "),
		.unwritten = KEYS("\ntotal_dirty ", "\ntotal_writeback "),
	},
};

struct survey {
	const char *root;
	const char *meminfo; /* the text of /proc/meminfo */
	struct nd_memory_limits limits;
};

static uint64_t number_after(const char *text, const char *key, uint64_t otherwise)
{
	const char *found = text ? strstr(text, key) : NULL;
	char *end;

	if (!found)
		return otherwise;
	uint64_t number = strtoull(found + strlen(key), &end, 10);
	return end == found + strlen(key) ? otherwise : number;
}

static uint64_t sum_of(const char *text, const char *const *keys)
{
	uint64_t sum = 0;

	for (; *keys; keys++)
		sum += number_after(text, *keys, 0);
	return sum;
}

static uint64_t minus(uint64_t amount, uint64_t part)
{
	return amount - MIN(amount, part);
}

static void narrow(struct nd_memory_limits *limits, struct nd_memory_limits other)
{
	limits->limit = MIN(limits->limit, other.limit);
	limits->available = MIN(limits->available, other.available);
	limits->spare = MIN(limits->spare, other.spare);
}

static uint64_t read_number(const char *folder, const char *name, uint64_t otherwise)
{
	ND_CLEANUP(nd_freep) char *text = name ? nd_sysfs_read("%s/%s", folder, name) : NULL;

	return number_after(text, "", otherwise);
}

static void narrow_to_group(struct survey *survey, const struct hierarchy *kind, const char *group)
{
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%s%s%s", survey->root, kind->mount, group);
	uint64_t limit = read_number(folder, kind->limit, UNKNOWN);
	uint64_t high = MIN(limit, read_number(folder, kind->high, UNKNOWN));
	if (high >= UNKNOWN)
		return;

	ND_CLEANUP(nd_freep) char *details = nd_sysfs_read("%s/memory.stat", folder);
	uint64_t used =
		minus(read_number(folder, kind->usage, 0), sum_of(details, kind->reclaimable));

	/* Version 1 does not say how much of the kernel's memory is reclaimable. The machine's
	 * figures bound that from both sides. */
	uint64_t kernel = read_number(folder, kind->kernel_usage, 0);
	uint64_t most = MIN(kernel, sum_of(survey->meminfo, KEYS("SReclaimable:")) * ND_KIB);
	uint64_t fixed =
		sum_of(survey->meminfo, KEYS("SUnreclaim:", "\nPageTables:", "KernelStack:"));
	uint64_t least = MIN(most, minus(kernel, fixed * ND_KIB));

	narrow(&survey->limits,
	       (struct nd_memory_limits){
		       .limit = limit,
		       .available = minus(limit, minus(used, most)),
		       .spare = minus(high, minus(used, least) + sum_of(details, kind->unwritten)),
	       });
}

/* Every group from ours up to the root, which in a container is the container's own. */
static void narrow_to_hierarchy(struct survey *survey, const struct hierarchy *kind,
				const char *memberships)
{
	const char *line = memberships ? strstr(memberships, kind->marker) : NULL;

	if (!line)
		return;
	line += strlen(kind->marker);

	char *group = strndupa(line, strcspn(line, "\n"));
	for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
		*end = '\0';
		narrow_to_group(survey, kind, group);
	}
}

static struct nd_memory_limits from_meminfo(const char *text, const char *const *available)
{
	if (!text || !strstr(text, *available))
		return (struct nd_memory_limits){UNKNOWN, UNKNOWN, UNKNOWN};

	uint64_t free = sum_of(text, available);
	return (struct nd_memory_limits){
		.limit = number_after(text, "MemTotal:", 0) * ND_KIB,
		.available = free * ND_KIB,
		.spare = minus(free, sum_of(text, KEYS("Dirty:", "Writeback:"))) * ND_KIB,
	};
}

static struct nd_memory_limits limits_of_node(const char *root, int node)
{
	ND_CLEANUP(nd_freep)
	char *text = nd_sysfs_read("%s/sys/devices/system/node/node%d/meminfo", root, node);

	return from_meminfo(text,
			    KEYS("MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:"));
}

static void narrow_to_cpuset(struct survey *survey)
{
	const struct nd_cpuset all =
		nd_sysfs_read_set("%s/sys/devices/system/node/has_memory", survey->root);
	const struct nd_cpuset allowed = nd_topology_allowed_memory(survey->root, &all);
	const struct nd_cpuset denied = nd_cpuset_minus(&all, &allowed);
	struct nd_memory_limits sum = {0};

	if (nd_cpuset_is_empty(&denied))
		return;
	nd_cpuset_for_each(node, &allowed) {
		struct nd_memory_limits part = limits_of_node(survey->root, (int)node);

		sum.limit += part.limit;
		sum.available += part.available;
		sum.spare += part.spare;
	}
	narrow(&survey->limits, sum);
}

struct nd_memory_limits nd_memory_limits_at(const char *root)
{
	ND_CLEANUP(nd_freep) char *meminfo = nd_sysfs_read("%s/proc/meminfo", root);
	ND_CLEANUP(nd_freep) char *memberships = nd_sysfs_read("%s/proc/self/cgroup", root);
	struct survey survey = {root, meminfo, from_meminfo(meminfo, KEYS("MemAvailable:"))};

	for (size_t i = 0; i < ND_ARRAY_SIZE(hierarchies); i++)
		narrow_to_hierarchy(&survey, &hierarchies[i], memberships);
	narrow_to_cpuset(&survey);
	return survey.limits;
}

struct nd_memory_limits nd_memory_limits(void)
{
	return nd_memory_limits_at("");
}

struct nd_memory_limits nd_memory_limits_of_node(int node)
{
	return limits_of_node("", node);
}

int nd_limits_check_memory(uint64_t bytes, int node, struct nd_error *err)
{
	uint64_t available = nd_memory_limits().available;
	uint64_t on_node = nd_memory_limits_of_node(node).available;

	available = MIN(available, on_node);
	available -= available / HEADROOM_ONE_IN;
	if (bytes <= available)
		return 0;
	return nd_reject(err, -ENOMEM,
			 "it needs %s of memory (%" PRIu64 " bytes), and %s is available (%" PRIu64
			 " bytes)",
			 nd_size_format(bytes).text, bytes, nd_size_format(available).text,
			 available);
}

static uint64_t count_descriptors(void)
{
	DIR *all = opendir("/proc/self/fd");
	uint64_t count = 0;

	if (!all)
		return errno == EMFILE ? UINT64_MAX : 0;
	for (const struct dirent *entry; (entry = readdir(all));)
		count += entry->d_name[0] != '.';
	closedir(all);
	return count;
}

/* Counting them all for each new channel would make set-up quadratic. A new descriptor is the
 * lowest that is free, so the highest are the last to be taken. */
static bool highest_are_free(uint64_t count, uint64_t limit)
{
	if (count > limit || limit > INT_MAX)
		return false;
	for (uint64_t fd = limit - count; fd < limit; fd++)
		if (fcntl((int)fd, F_GETFD) >= 0)
			return false;
	return true;
}

int nd_limits_check_descriptors(uint64_t count, struct nd_error *err)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (highest_are_free(count, limit.rlim_cur))
		return 0;

	uint64_t open = count_descriptors();
	uint64_t available = limit.rlim_cur - MIN(limit.rlim_cur, open);
	if (count <= available)
		return 0;
	return nd_reject(err, -EMFILE,
			 "it needs %" PRIu64 " file descriptors, and %" PRIu64
			 " of the limit of %" PRIu64 " are available",
			 count, available, (uint64_t)limit.rlim_cur);
}

int nd_limits_check_file_system(int fd, uint64_t bytes, struct nd_error *err)
{
	struct statvfs system;

	if (fstatvfs(fd, &system) < 0 || system.f_blocks == 0 ||
	    bytes <= system.f_bavail * system.f_frsize)
		return 0;
	return nd_reject(err, -ENOSPC, "it needs %s of space, and %s is available",
			 nd_size_format(bytes).text,
			 nd_size_format(system.f_bavail * system.f_frsize).text);
}
