/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the processes that have a ring mapped. LTTng does not tell a consumer, so this scans every
 * process's map in /proc. One death can stall a ring on each CPU, and those rings share a scan.
 *
 * Threads: workers, any number at once. */
#pragma once

#include "common/error.h"
#include "consumerd/sources/lttng/stall/proc.h"

#include <pthread.h>

enum nd_sharing {
	ND_SHARES,
	ND_MAY_SHARE,	    /* we may not read its map, and it has LTTng-UST's threads */
	ND_UNLIKELY_SHARER, /* the same without those, as in a traced program's forked child */
};

struct nd_sharer {
	pid_t pid;
	enum nd_sharing sharing;
};

/* Zeroed but for `lock` before first use. */
struct nd_ring_mappers {
	_Atomic pid_t reading; /* or 0; any thread may read it, to name a process that hangs */
	pthread_mutex_t lock;
	uint64_t begun_at; /* of the last scan; 0 if there is none */
	struct nd_shared_mapping *mappings;
	struct nd_unreadable_process *unreadable;
	size_t mapping_count, unreadable_count;
};

struct nd_ring_mappers_query {
	uintptr_t address; /* of our own mapping of the ring */
	uid_t uid;	   /* of the programs that were given it */
	uint64_t since;	   /* an earlier scan will not do */
};

/* Leaves out this process. Fails with -EUSERS if the ring has more sharers than /proc shows, which
 * can also mean that one came or went meanwhile. Free `*sharers`, after a failure too. */
int nd_ring_mappers_find(struct nd_ring_mappers *mappers, const struct nd_ring_mappers_query *query,
			 struct nd_sharer **sharers, size_t *count, struct nd_error *err);

void nd_ring_mappers_deinit(struct nd_ring_mappers *mappers);
