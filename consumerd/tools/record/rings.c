/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/rings.h"

#include "common/units.h"
#include "consumerd/engine/placement/resource_limits.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
	DEFAULT_SUBBUFS = 8
};

#define DEFAULT_SUBBUF_SIZE (4 * ND_MIB)
#define DEFAULT_MAX_TOTAL (2 * ND_GIB)

struct nd_ring_room nd_ring_room_measure(void)
{
	return (struct nd_ring_room){.cpus = get_nprocs_conf(), .memory = nd_memory_limits().limit};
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
	uint64_t budget = MIN(DEFAULT_MAX_TOTAL, room->memory / 16);
	struct nd_rings asked = *rings;

	rings->subbuf_size = asked.subbuf_size ?: DEFAULT_SUBBUF_SIZE;
	rings->subbuf_count = asked.subbuf_count ?: DEFAULT_SUBBUFS;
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
