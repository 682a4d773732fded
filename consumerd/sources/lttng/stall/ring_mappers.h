/* SPDX-License-Identifier: GPL-2.0-only */
/* Which processes have a ring mapped. Nobody tells a consumer, so it reads every process's map. One
 * death can stall a ring on each CPU, and those share a reading.
 *
 * Threads: workers, any number at once. */
#pragma once

#include "common/error.h"
#include "consumerd/sources/lttng/stall/proc.h"

#include <pthread.h>

enum nd_sharing {
	ND_SHARES,
	ND_MAY_SHARE,	    /* its map is closed to us, and it has LTTng-UST's threads */
	ND_UNLIKELY_SHARER, /* the same without those, as in a traced program's forked child */
};

struct nd_sharer {
	pid_t pid;
	enum nd_sharing sharing;
};

/* Zeroed but for `lock` before first use. */
struct nd_ring_mappers {
	_Atomic pid_t reading; /* or 0. Any thread may look, to name one that hangs. */
	pthread_mutex_t lock;
	uint64_t begun_at; /* 0 if there is no reading */
	struct nd_shared_mapping *mappings;
	struct nd_closed_process *closed;
	size_t mapping_count, closed_count;
};

struct nd_ring_mappers_question {
	uintptr_t address; /* of our own mapping of the ring */
	uid_t uid;	   /* of the programs that were given it */
	uint64_t since;	   /* an earlier reading will not do */
};

/* Leaves out this process. Fails with -EUSERS if the ring has more sharers than /proc shows, which
 * can also mean that one came or went meanwhile. Free `*sharers`, after a failure too. */
int nd_ring_mappers_find(struct nd_ring_mappers *mappers,
			 const struct nd_ring_mappers_question *question,
			 struct nd_sharer **sharers, size_t *count, struct nd_error *err);

void nd_ring_mappers_deinit(struct nd_ring_mappers *mappers);
