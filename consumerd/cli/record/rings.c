/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/record/rings.h"

#include "common/units.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
	USUAL_SUBBUFS = 8
};

#define USUAL_SUBBUF_SIZE (4 * ND_MIB)
#define USUAL_MAX_TOTAL (2 * ND_GIB)

/* The lowest limit from `group` up to the root, which in a container is its own cgroup. */
static uint64_t lowest_limit(const char *mount, char *group, const char *file)
{
	uint64_t lowest = UINT64_MAX, limit;

	for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
		char path[2 * PATH_MAX];

		*end = '\0';
		snprintf(path, sizeof(path), "%s%s/%s", mount, group, file);
		FILE *in = fopen(path, "re");
		if (!in)
			continue;
		if (fscanf(in, "%" SCNu64, &limit) == 1)
			lowest = MIN(lowest, limit);
		fclose(in);
	}
	return lowest;
}

static uint64_t cgroup_memory_limit(void)
{
	FILE *in = fopen("/proc/self/cgroup", "re");
	uint64_t lowest = UINT64_MAX;
	char line[PATH_MAX], group[PATH_MAX];

	if (!in)
		return lowest;
	while (fgets(line, sizeof(line), in)) {
		uint64_t limit = UINT64_MAX;

		if (sscanf(line, "0::%[^\n]", group) == 1)
			limit = lowest_limit("/sys/fs/cgroup", group, "memory.max");
		else if (sscanf(line, "%*u:memory:%[^\n]", group) == 1)
			limit = lowest_limit("/sys/fs/cgroup/memory", group,
					     "memory.limit_in_bytes");
		lowest = MIN(lowest, limit);
	}
	fclose(in);
	return lowest;
}

struct nd_ring_room nd_ring_room_measure(void)
{
	uint64_t installed = (uint64_t)get_phys_pages() * (uint64_t)getpagesize();
	uint64_t allowed = cgroup_memory_limit();

	return (struct nd_ring_room){.cpus = get_nprocs_conf(), .memory = MIN(installed, allowed)};
}

static uint64_t total_size(const struct nd_rings *rings, const struct nd_ring_room *room)
{
	return rings->subbuf_size * rings->subbuf_count * room->cpus;
}

static int check_fit(const struct nd_rings *rings, const struct nd_ring_room *room,
		     struct nd_error *err)
{
	if (total_size(rings, room) < room->memory)
		return 0;
	return nd_reject(
		err, -ENOMEM,
		"%" PRIu64
		" sub-buffers of %s for each of %u CPUs need %s of memory; the limit is %s",
		rings->subbuf_count, nd_size_format(rings->subbuf_size).text, room->cpus,
		nd_size_format(total_size(rings, room)).text, nd_size_format(room->memory).text);
}

int nd_rings_choose(struct nd_rings *rings, const struct nd_ring_room *room, struct nd_error *err)
{
	/* The traced program needs the memory more. */
	uint64_t budget = MIN(USUAL_MAX_TOTAL, room->memory / 16);
	struct nd_rings asked = *rings;

	rings->subbuf_size = asked.subbuf_size ?: USUAL_SUBBUF_SIZE;
	rings->subbuf_count = asked.subbuf_count ?: USUAL_SUBBUFS;
	while (total_size(rings, room) > budget) {
		if (!asked.subbuf_size && rings->subbuf_size > (uint64_t)getpagesize())
			rings->subbuf_size /= 2;
		else if (!asked.subbuf_count && rings->subbuf_count > ND_MIN_SUBBUFS)
			rings->subbuf_count /= 2;
		else
			break;
	}
	return check_fit(rings, room, err);
}
