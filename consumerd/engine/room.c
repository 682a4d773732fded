/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/room.h"

#include "common/cleanup.h"
#include "common/units.h"
#include "consumerd/engine/plan.h"
#include "consumerd/engine/sysfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

/* More than any machine has, and yet it can be summed over all nodes. */
#define UNKNOWN (UINT64_MAX / ND_MAX_CPUS)

/* Page tables and the traced programs need some too: this part of what is available is left. */
enum {
	HEADROOM_ONE_IN = 16
};

static const struct hierarchy {
	const char *marker; /* in /proc/self/cgroup */
	const char *mount, *limit, *usage, *active_cache, *inactive_cache;
} hierarchies[] = {
	{"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\nactive_file ",
	 "\ninactive_file "},
	{":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
	 "\ntotal_active_file ", "\ntotal_inactive_file "},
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

static void narrow_to_group(struct nd_memory_room *room, const struct hierarchy *kind,
			    const char *group)
{
	ND_CLEANUP(nd_freep)
	char *limit_text = nd_sysfs_read("%s%s/%s", kind->mount, group, kind->limit);
	uint64_t limit = number_after(limit_text, "", UINT64_MAX);

	if (limit >= UINT64_MAX / 4)
		return;

	ND_CLEANUP(nd_freep)
	char *usage = nd_sysfs_read("%s%s/%s", kind->mount, group, kind->usage);
	ND_CLEANUP(nd_freep) char *details = nd_sysfs_read("%s%s/memory.stat", kind->mount, group);
	uint64_t used = number_after(usage, "", 0);
	uint64_t cache = number_after(details, kind->active_cache, 0) +
			 number_after(details, kind->inactive_cache, 0);

	used -= MIN(used, cache);
	room->limit = MIN(room->limit, limit);
	room->available = MIN(room->available, limit - MIN(limit, used));
}

/* Every group from ours up to the root, which in a container is the container's own. */
static void narrow_to_hierarchy(struct nd_memory_room *room, const struct hierarchy *kind,
				const char *memberships)
{
	const char *line = memberships ? strstr(memberships, kind->marker) : NULL;

	if (!line)
		return;
	line += strlen(kind->marker);

	char *group = strndupa(line, strcspn(line, "\n"));
	for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
		*end = '\0';
		narrow_to_group(room, kind, group);
	}
}

static struct nd_memory_room room_on_node(int node)
{
	ND_CLEANUP(nd_freep)
	char *text = nd_sysfs_read("/sys/devices/system/node/node%d/meminfo", node);

	if (!text)
		return (struct nd_memory_room){UNKNOWN, UNKNOWN};
	return (struct nd_memory_room){
		.limit = number_after(text, "MemTotal:", 0) * ND_KIB,
		.available = (number_after(text, "MemFree:", 0) +
			      number_after(text, "Active(file):", 0) +
			      number_after(text, "Inactive(file):", 0)) *
			     ND_KIB,
	};
}

static void narrow_to_cpuset(struct nd_memory_room *room)
{
	const struct nd_cpuset all = nd_sysfs_read_set("/sys/devices/system/node/has_memory");
	const struct nd_cpuset allowed = nd_topology_allowed_memory("", &all);
	const struct nd_cpuset denied = nd_cpuset_minus(&all, &allowed);
	struct nd_memory_room sum = {0};

	if (nd_cpuset_is_empty(&denied))
		return;
	nd_cpuset_for_each(node, &allowed) {
		struct nd_memory_room part = room_on_node((int)node);

		sum.limit += part.limit;
		sum.available += part.available;
	}
	room->limit = MIN(room->limit, sum.limit);
	room->available = MIN(room->available, sum.available);
}

struct nd_memory_room nd_room_for_memory(void)
{
	ND_CLEANUP(nd_freep) char *machine = nd_sysfs_read("/proc/meminfo");
	ND_CLEANUP(nd_freep) char *memberships = nd_sysfs_read("/proc/self/cgroup");
	struct nd_memory_room room = {
		.limit = number_after(machine, "MemTotal:", UNKNOWN / ND_KIB) * ND_KIB,
		.available = number_after(machine, "MemAvailable:", UNKNOWN / ND_KIB) * ND_KIB,
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(hierarchies); i++)
		narrow_to_hierarchy(&room, &hierarchies[i], memberships);
	narrow_to_cpuset(&room);
	return room;
}

int nd_room_check_memory(uint64_t bytes, int node, struct nd_error *err)
{
	uint64_t available = nd_room_for_memory().available;
	uint64_t on_node = node == ND_NO_NODE ? UINT64_MAX : room_on_node(node).available;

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

int nd_room_check_descriptors(uint64_t count, struct nd_error *err)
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

int nd_room_check_file_system(int fd, uint64_t bytes, struct nd_error *err)
{
	struct statvfs system;

	if (fstatvfs(fd, &system) < 0 || system.f_blocks == 0 ||
	    bytes <= system.f_bavail * system.f_frsize)
		return 0;
	return nd_reject(err, -ENOSPC, "it needs %s of space, and %s is available",
			 nd_size_format(bytes).text,
			 nd_size_format(system.f_bavail * system.f_frsize).text);
}
