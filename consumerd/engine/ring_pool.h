/* SPDX-License-Identifier: GPL-2.0-only */
/* Memory for future rings, claimed while there is some: for each entry of the `rings` key, a filled
 * memory file on each CPU's node.
 *
 * A file that programs have had is never used again, as they may have kept it. Its memory is
 * claimed anew as soon as it is free.
 *
 * Threads: any, between start and stop. */
#pragma once

#include "consumerd/engine/loop/loop.h"
#include "consumerd/engine/placement/plan.h"

struct nd_ring_pool;

struct nd_ring_loan {
	struct nd_ring_claim *claim; /* NULL if nothing was lent */
	uint64_t file_size;
};

/* Claims are refilled on `loop`, whose thread makes these two calls. Stop accepts NULL. */
int nd_ring_pool_start(struct nd_ring_pool **pool, const struct nd_plan *plan, struct nd_loop *loop,
		       struct nd_error *err);
void nd_ring_pool_stop(struct nd_ring_pool *pool);

/* Puts in `fds` the files of the smallest free claim that holds rings of `ring_size`. The caller
 * closes them, then ends the loan. With NULL and 0, it has an earlier engine's files instead. */
struct nd_ring_loan nd_ring_pool_lend(struct nd_ring_pool *pool, uint64_t ring_size, int *fds,
				      unsigned cpu_count);
void nd_ring_pool_end_loan(struct nd_ring_loan *loan);

size_t nd_ring_pool_count_ready(const struct nd_ring_pool *pool);
