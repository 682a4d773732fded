/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/reserve/allowance.h"

#include "common/clock.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/engine/placement/resource_limits.h"

#include <stdio.h>

/* Of what is left, this much is never counted on. */
#define MARGIN (8 * ND_MIB)

/* A reading lasts for as long as a program would need to take what is left, within these bounds. */
#define FASTEST_GROWTH_PER_MILLISECOND (8 * ND_MIB)
#define MIN_LIFE_MS 20
#define MIN_LIFE_WHILE_SHRINKING_MS 2
#define MAX_LIFE_MS 1000

enum {
	STALE_ONE_IN = 64 /* of what was left, the part that may be taken on an expired reading */
};

static _Atomic uint64_t held_by_all, last_spare = UINT64_MAX;

static uint64_t half_of(uint64_t spare)
{
	return (spare - MIN(spare, MARGIN)) / 2;
}

/* Nodes read at the same time, so each takes only its part of a surplus per reading. */
static uint64_t share_of_whole(const struct nd_allowance *allowance)
{
	uint64_t own = allowance->reading.held, all = allowance->reading.held_by_all;
	uint64_t budget = half_of(allowance->reading.spare + all);

	if (budget >= all)
		return own + (budget - all) / allowance->node_count;
	return (uint64_t)((double)budget * (double)own / (double)all);
}

static void read_limits(struct nd_job *job)
{
	struct nd_allowance *allowance = ND_CONTAINER_OF(job, struct nd_allowance, job);
	const struct nd_memory_limits limits = nd_memory_limits();

	allowance->reading.available = limits.available;
	allowance->reading.spare = limits.spare;
	allowance->reading.spare_on_node = nd_memory_limits_of_node(allowance->node).spare;
}

static uint64_t reading_lifetime(struct nd_allowance *allowance)
{
	uint64_t total = allowance->reading.spare + allowance->reading.held_by_all;
	uint64_t least = total + ND_MIB < allowance->spare_and_held ? MIN_LIFE_WHILE_SHRINKING_MS
								    : MIN_LIFE_MS;
	uint64_t life = allowance->spare / FASTEST_GROWTH_PER_MILLISECOND;

	allowance->spare_and_held = total;
	return MIN(MAX(life, least), MAX_LIFE_MS) * ND_MILLISECOND;
}

static void apply_reading(struct nd_task *task)
{
	struct nd_allowance *allowance = ND_CONTAINER_OF(task, struct nd_allowance, job.done);
	uint64_t on_node = half_of(allowance->reading.spare_on_node + allowance->reading.held);

	allowance->is_reading = false;
	last_spare = allowance->reading.spare;
	allowance->spare = MIN(allowance->reading.spare, allowance->reading.spare_on_node);
	allowance->bytes = MIN(share_of_whole(allowance), on_node) / ND_HUGE_PAGE * ND_HUGE_PAGE;
	allowance->ceiling = allowance->bytes = MAX(allowance->bytes, ND_HUGE_PAGE);
	allowance->is_critical = allowance->reading.available < allowance->reading.held_by_all / 2;

	uint64_t life = reading_lifetime(allowance);
	allowance->expires = nd_now() + life;
	if (allowance->changed(allowance))
		nd_loop_set_timer(nd_disk_queue_loop(allowance->disk_queue), &allowance->expiry,
				  life);
}

static void start_reading(struct nd_timer *timer)
{
	struct nd_allowance *allowance = ND_CONTAINER_OF(timer, struct nd_allowance, expiry);
	uint64_t step = ND_ROUND_UP(allowance->spare / STALE_ONE_IN + 1, ND_HUGE_PAGE);

	allowance->ceiling = MIN(allowance->bytes, allowance->held + step);
	allowance->is_reading = true;
	allowance->reading.held = allowance->held;
	allowance->reading.held_by_all = held_by_all;
	nd_disk_queue_run(allowance->disk_queue, &allowance->job,
			  nd_disk_queue_loop(allowance->disk_queue));
}

int nd_allowance_init(struct nd_allowance *allowance, const struct nd_plan_drain *place,
		      size_t node_count, struct nd_loop *loop, nd_allowance_changed *changed,
		      struct nd_error *err)
{
	*allowance = (struct nd_allowance){
		.changed = changed,
		.expiry.expire = start_reading,
		.place.cpus = &place->runs_on,
		.node = place->memory_node,
		.node_count = node_count,
		.job = {.work = read_limits, .done.run = apply_reading},
	};
	snprintf(allowance->place.name, sizeof(allowance->place.name), "nd-memory-%d", place->node);
	if (nd_disk_queue_new(&allowance->disk_queue, loop, &allowance->place, "", err) < 0)
		return err->code;
	read_limits(&allowance->job);
	apply_reading(&allowance->job.done);
	return 0;
}

void nd_allowance_deinit(struct nd_allowance *allowance)
{
	if (allowance->disk_queue)
		nd_disk_queue_free(allowance->disk_queue);
	held_by_all -= allowance->held;
	*allowance = (struct nd_allowance){0};
}

void nd_allowance_refresh(struct nd_allowance *allowance)
{
	struct nd_loop *loop = nd_disk_queue_loop(allowance->disk_queue);

	if (allowance->is_reading || allowance->expiry.set)
		return;
	if (nd_loop_now(loop) < allowance->expires)
		nd_loop_set_timer(loop, &allowance->expiry, allowance->expires - nd_loop_now(loop));
	else
		start_reading(&allowance->expiry);
}

void nd_allowance_note(struct nd_allowance *allowance, int64_t bytes)
{
	allowance->held += (uint64_t)bytes;
	held_by_all += (uint64_t)bytes;
}

uint64_t nd_allowance_last_spare(void)
{
	return last_spare;
}
