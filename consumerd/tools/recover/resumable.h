/* SPDX-License-Identifier: GPL-2.0-only */
/* A folder in a collector's output whose sender may still reconnect. The collector then truncates
 * each file to its checkpoint, so a repair must not change anything before that. */
#pragma once

#include "common/list.h"
#include "consumerd/sinks/file/durability.h"

struct nd_resumable {
	int lock; /* keeps the collector out of the session; -1 if it is no collector's */
	ND_LIST(struct nd_checkpoint) checkpoints; /* of the session's streams, or the chunk's */
};

/* Fails with -EBUSY while a collector is writing the session. With `chunk`, a name in the
 * collector's state, only that chunk's checkpoints are checked and loaded. Deinitialize `resumable`
 * even after a failure. */
int nd_resumable_init(struct nd_resumable *resumable, int folder, const char *chunk,
		      struct nd_error *err);
void nd_resumable_deinit(struct nd_resumable *resumable);

static inline bool nd_may_resume(const struct nd_resumable *resumable)
{
	return resumable->checkpoints.count > 0;
}

/* Marks the chunk as ended, so that the collector drops its records as repeats. */
int nd_resumable_end_chunk(const struct nd_resumable *resumable, const char *chunk,
			   struct nd_error *err);

/* Whether a checkpoint follows the packet that ends at this offset and time. */
bool nd_is_checkpoint(const struct nd_resumable *resumable, uint64_t offset, uint64_t time);
