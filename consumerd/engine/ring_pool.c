/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/ring_pool.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/engine/placement/resource_limits.h"

#include <errno.h>
#include <fcntl.h>

/* Programs unmap a ring a moment after its channel ends. */
#define FIRST_RETRY (10 * ND_MILLISECOND)
#define LAST_RETRY (5 * ND_SECOND)

struct nd_ring_claim {
	struct nd_ring_pool *pool;
	uint64_t ring_size, file_size;
	enum {
		MISSING,
		READY,
		LENT
	} state;
	int *fds; /* by CPU */
};

struct nd_ring_pool {
	const struct nd_plan *plan;
	struct nd_loop *loop;
	struct nd_task refill_task;
	atomic_bool refill_posted;
	struct nd_timer retry;
	uint64_t retry_delay;
	atomic_size_t ready_count;

	pthread_mutex_t lock; /* over the claims; held while they are filled */
	size_t claim_count;
	struct nd_ring_claim claims[];
};

static unsigned cpus_of(const struct nd_ring_pool *pool)
{
	return (unsigned)pool->plan->route_count;
}

/* A ring's file has a sub-buffer more than the ring, and tables. This covers four or more
 * sub-buffers. */
static uint64_t file_size_for(uint64_t ring_size)
{
	return ND_ROUND_UP(ring_size + ring_size / 4 + 16 * ND_KIB, (uint64_t)getpagesize());
}

static void close_files(struct nd_ring_claim *claim, unsigned count)
{
	for (unsigned cpu = 0; cpu < count; cpu++)
		nd_closep(&claim->fds[cpu]);
}

static int fill_file(const struct nd_ring_claim *claim, unsigned cpu, bool *huge,
		     struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int fd =
		nd_memory_new_ring_file(claim->pool->plan, cpu, claim->file_size, false, huge, err);

	if (fd >= 0 && fallocate(fd, 0, 0, (off_t)claim->file_size) < 0)
		return nd_fail(err, -errno, "filling a ring's file");
	return nd_take_fd(&fd);
}

static int fill(struct nd_ring_claim *claim, struct nd_error *err)
{
	unsigned cpu_count = cpus_of(claim->pool);
	bool huge = true;

	if (nd_limits_check_memory(claim->file_size * cpu_count, ND_NO_NODE, err) < 0 ||
	    nd_limits_check_descriptors(cpu_count, err) < 0)
		return err->code;
	for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
		claim->fds[cpu] = fill_file(claim, cpu, &huge, err);
		if (claim->fds[cpu] < 0) {
			close_files(claim, cpu);
			return err->code;
		}
	}
	claim->state = READY;
	claim->pool->ready_count++;
	return 0;
}

static int fill_missing(struct nd_ring_pool *pool, struct nd_error *err)
{
	int r = 0;

	pthread_mutex_lock(&pool->lock);
	for (size_t i = 0; i < pool->claim_count; i++) {
		struct nd_ring_claim *claim = &pool->claims[i];

		if (claim->state == MISSING && fill(claim, err) < 0)
			r = nd_wrap(err, "claiming rings of %s for %u CPUs",
				    nd_size_format(claim->ring_size).text, cpus_of(pool));
	}
	pthread_mutex_unlock(&pool->lock);
	return r;
}

static void refill(struct nd_timer *timer)
{
	struct nd_ring_pool *pool = ND_CONTAINER_OF(timer, struct nd_ring_pool, retry);
	struct nd_error err;

	if (fill_missing(pool, &err) == 0)
		return;
	if (pool->retry_delay < LAST_RETRY && 2 * pool->retry_delay >= LAST_RETRY)
		nd_log_warning("%s; will try again", err.text);
	pool->retry_delay = MIN(2 * pool->retry_delay, LAST_RETRY);
	nd_loop_set_timer(pool->loop, timer, pool->retry_delay);
}

static void loan_ended(struct nd_task *task)
{
	struct nd_ring_pool *pool = ND_CONTAINER_OF(task, struct nd_ring_pool, refill_task);

	pool->refill_posted = false;
	pool->retry_delay = FIRST_RETRY;
	nd_loop_set_timer(pool->loop, &pool->retry, 0);
}

int nd_ring_pool_start(struct nd_ring_pool **result, const struct nd_plan *plan,
		       struct nd_loop *loop, struct nd_error *err)
{
	const struct nd_ring_claims *wanted = &plan->service.rings;
	size_t claims_size = wanted->count * sizeof(struct nd_ring_claim);
	struct nd_ring_pool *pool = malloc(sizeof(*pool) + claims_size +
					   wanted->count * plan->route_count * sizeof(int));

	if (!pool)
		return nd_fail(err, -ENOMEM, "claiming rings");
	*pool = (struct nd_ring_pool){
		.plan = plan,
		.loop = loop,
		.refill_task.run = loan_ended,
		.retry.expire = refill,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.claim_count = wanted->count,
	};
	int *fds = (int *)(pool->claims + wanted->count);
	for (size_t i = 0; i < wanted->count; i++)
		pool->claims[i] = (struct nd_ring_claim){
			.pool = pool,
			.ring_size = wanted->sizes[i],
			.file_size = file_size_for(wanted->sizes[i]),
			.fds = fds + i * plan->route_count,
		};
	if (fill_missing(pool, err) < 0) {
		if (!plan->follows_engine) {
			nd_ring_pool_stop(pool);
			return err->code;
		}
		loan_ended(&pool->refill_task);
	}
	*result = pool;
	return 0;
}

void nd_ring_pool_stop(struct nd_ring_pool *pool)
{
	if (!pool)
		return;
	nd_loop_cancel_timer(pool->loop, &pool->retry);
	for (size_t i = 0; i < pool->claim_count; i++)
		if (pool->claims[i].state == READY)
			close_files(&pool->claims[i], cpus_of(pool));
	free(pool);
}

static struct nd_ring_claim *smallest_that_fits(struct nd_ring_pool *pool, uint64_t ring_size,
						bool even_if_missing)
{
	struct nd_ring_claim *best = NULL;

	for (size_t i = 0; i < pool->claim_count; i++) {
		struct nd_ring_claim *claim = &pool->claims[i];

		if ((claim->state == READY || (claim->state == MISSING && even_if_missing)) &&
		    claim->ring_size >= ring_size && (!best || claim->ring_size < best->ring_size))
			best = claim;
	}
	return best;
}

struct nd_ring_loan nd_ring_pool_lend(struct nd_ring_pool *pool, uint64_t ring_size, int *fds,
				      unsigned cpu_count)
{
	pthread_mutex_lock(&pool->lock);
	struct nd_ring_claim *claim =
		cpu_count <= cpus_of(pool) ? smallest_that_fits(pool, ring_size, !fds) : NULL;
	if (claim && claim->state == READY) {
		for (unsigned cpu = 0; fds && cpu < cpu_count; cpu++)
			fds[cpu] = nd_take_fd(&claim->fds[cpu]);
		close_files(claim, cpus_of(pool));
		pool->ready_count--;
	}
	if (claim)
		claim->state = LENT;
	pthread_mutex_unlock(&pool->lock);
	return (struct nd_ring_loan){claim, claim ? claim->file_size : 0};
}

void nd_ring_pool_end_loan(struct nd_ring_loan *loan)
{
	struct nd_ring_claim *claim = ND_TAKE(loan->claim);

	if (!claim)
		return;
	pthread_mutex_lock(&claim->pool->lock);
	claim->state = MISSING;
	pthread_mutex_unlock(&claim->pool->lock);
	if (!atomic_exchange(&claim->pool->refill_posted, true))
		nd_loop_post(claim->pool->loop, &claim->pool->refill_task);
}

size_t nd_ring_pool_count_ready(const struct nd_ring_pool *pool)
{
	return pool->ready_count;
}
