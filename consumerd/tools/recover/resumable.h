/* SPDX-License-Identifier: GPL-2.0-only */
/* A folder in a collector's output whose sender may still come back. The collector then cuts each
 * file back to its checkpoint, so all up to there must stay as it is. */
#pragma once

#include "common/list.h"
#include "consumerd/sinks/file/durability.h"

struct nd_resumable {
	int lock; /* keeps the collector out of the session; -1 if it is no collector's */
	ND_LIST(struct nd_checkpoint) checkpoints; /* of the session's streams, or the chunk's */
};

/* Fails with -EBUSY while a collector is writing the session; or only that chunk of it, unless
 * `chunk`, its name in the collector's state, is NULL. Deinitialize it in any case. */
int nd_resumable_init(struct nd_resumable *resumable, int folder, const char *chunk,
		      struct nd_error *err);
void nd_resumable_deinit(struct nd_resumable *resumable);

static inline bool nd_may_resume(const struct nd_resumable *resumable)
{
	return resumable->checkpoints.count > 0;
}

/* From then on, the collector drops the chunk's records as repeats. */
int nd_resumable_end_chunk(const struct nd_resumable *resumable, const char *chunk,
			   struct nd_error *err);

/* Whether a checkpoint follows the packet that ends at this offset and time. */
bool nd_is_checkpoint(const struct nd_resumable *resumable, uint64_t offset, uint64_t time);
