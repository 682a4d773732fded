/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/reserve/reserve.h"

#include "common/log.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/engine/placement/resource_limits.h"

#include <unistd.h>

/* While the reserve holds no more than this, the pages that were just given back are used again
 * first, as a large CPU's cache still has them. A sender's reserve is never quite empty. */
#define CACHED_BYTES (32 * ND_MIB)

enum {
	DEFAULT_ONE_IN = 16, /* of the memory limit, at most, for all nodes together */
};

bool nd_reserve_is_overdrawn(const struct nd_reserve *reserve)
{
	return reserve->file.allowance.is_critical &&
	       reserve->used > MAX(reserve->allowed / 2, ND_HUGE_PAGE);
}

static bool follow_allowance(struct nd_allowance *allowance)
{
	struct nd_reserve *reserve = ND_CONTAINER_OF(allowance, struct nd_reserve, file.allowance);

	reserve->allowed = MIN(reserve->size, allowance->bytes);
	if (reserve->allowed < reserve->size && reserve->used > reserve->allowed / 2)
		nd_log_warning_once(
			"memory is short: the reserve keeps to %s of its %s, so that no program is killed for it",
			nd_size_format(reserve->allowed).text, nd_size_format(reserve->size).text);

	bool could_shed = reserve->shed && reserve->shed(reserve);
	nd_reserve_file_note_use(&reserve->file, reserve->used);
	return could_shed || (reserve->file.period.set && allowance->held > 0);
}

int nd_reserve_init(struct nd_reserve *reserve, const struct nd_plan_drain *place,
		    size_t drain_count, struct nd_loop *loop, struct nd_error *err)
{
	size_t page_size = (size_t)getpagesize();
	uint64_t memory_cap = nd_memory_limits().limit / DEFAULT_ONE_IN / drain_count;
	uint64_t default_size = place->reserve_takes_all ? ND_RESERVE_DEFAULT_SIZE_FOR_ALL
							 : ND_RESERVE_DEFAULT_SIZE;
	uint64_t size = place->reserve.given ? place->reserve.bytes : MIN(default_size, memory_cap);

	size = MIN(size / page_size, ND_MAX_CHAINED_PAGES) * page_size;
	*reserve = (struct nd_reserve){
		.size = size, .allowed = size, .file.claimed = place->reserve.given};
	if (size == 0)
		return 0;

	int r = place->reserve.given
			? nd_reserve_file_claim(&reserve->file, size, place->memory_node, err)
			: nd_reserve_file_open(&reserve->file, size, place, drain_count, loop,
					       follow_allowance, err);
	return r < 0 ? nd_wrap(err, "the reserve of node %d", place->node) : 0;
}

void nd_reserve_deinit(struct nd_reserve *reserve)
{
	nd_reserve_file_deinit(&reserve->file);
	*reserve = (struct nd_reserve){0};
}

static bool is_within_share(const struct nd_reserve *reserve, uint64_t room, size_t size,
			    uint64_t account)
{
	uint64_t left = room - MIN(room, reserve->used);

	if (size > left)
		return false;
	size = ND_ROUND_UP(size, reserve->file.page_size);
	return account + size <= ND_RESERVE_SHARE_OF_FREE * (left - size);
}

/* The bytes of memory that it may have now. */
static uint64_t ceiling(const struct nd_reserve *reserve)
{
	return reserve->file.claimed ? reserve->size
				     : MIN(reserve->size, reserve->file.allowance.ceiling);
}

static bool admit(struct nd_reserve *reserve, size_t size, uint64_t account)
{
	if (reserve->file.allowance.disk_queue)
		nd_allowance_refresh(&reserve->file.allowance);
	return is_within_share(reserve, reserve->allowed, size, account) &&
	       reserve->used + size <= ceiling(reserve);
}

static nd_chain take(struct nd_reserve *reserve, typeof(nd_chains_take) *allocate, size_t size,
		     uint64_t limit, uint64_t *account)
{
	struct nd_reserve_file *file = &reserve->file;
	nd_chain chain;

	size = ND_ROUND_UP(size, file->page_size);
	while ((chain = allocate(&file->chains, (uint32_t)(size / file->page_size))) == ND_NO_CHAIN)
		if (!nd_reserve_file_grow(file, limit))
			return ND_NO_CHAIN;
	*account += size;
	reserve->used += size;
	reserve->peak = MAX(reserve->peak, reserve->used);
	nd_reserve_file_note_use(file, reserve->used);
	return chain;
}

nd_chain nd_reserve_take(struct nd_reserve *reserve, size_t size, uint64_t *account)
{
	if (!admit(reserve, size, *account))
		return ND_NO_CHAIN;
	return take(reserve, nd_chains_take, size, ceiling(reserve), account);
}

nd_chain nd_reserve_take_run(struct nd_reserve *reserve, size_t size, uint64_t *account)
{
	nd_chain chain = ND_NO_CHAIN;

	nd_reserve_file_note_flow(&reserve->file, size);
	if (admit(reserve, size, *account))
		chain = take(reserve, nd_chains_take_run, size, ceiling(reserve), account);
	if (reserve->used > 0 || !is_within_share(reserve, reserve->size, size, *account))
		return chain;
	return take(reserve, nd_chains_take_run, size, reserve->size, account);
}

void nd_reserve_give_back(struct nd_reserve *reserve, nd_chain chain, uint64_t *account)
{
	struct nd_reserve_file *file = &reserve->file;
	uint64_t size = nd_chains_give_back(&file->chains, chain) * file->page_size;

	*account -= size;
	reserve->used -= size;
	if (reserve->used <= CACHED_BYTES)
		nd_chains_rewind(&file->chains);
	nd_reserve_file_note_use(file, reserve->used);
}

uint8_t *nd_reserve_run(const struct nd_reserve *reserve, nd_chain chain, size_t offset,
			size_t *size)
{
	return nd_reserve_file_run(&reserve->file, chain, offset, size);
}

void nd_reserve_fill(struct nd_reserve *reserve, nd_chain chain, const uint8_t *bytes, size_t size,
		     typeof(memcpy) *copy)
{
	for (size_t done = 0, length; done < size; done += length) {
		uint8_t *run = nd_reserve_run(reserve, chain, done, &length);

		length = MIN(length, size - done);
		copy(run, bytes + done, length);
	}
}
