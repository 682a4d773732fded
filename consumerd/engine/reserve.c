/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/reserve.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/engine/memory.h"
#include "consumerd/engine/room.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEFAULT_SIZE (64 * ND_MIB)
#define KEPT_AFTER_USE (2 * ND_SECOND)

enum {
	DEFAULT_ONE_IN = 16, /* of the available memory, at most */
	SHARE_OF_FREE = 8,   /* a taker may have this many times what it leaves */
	WORD_BITS = 64,
};

static void return_to_system(struct nd_timer *timer)
{
	struct nd_reserve *reserve = ND_CONTAINER_OF(timer, struct nd_reserve, unused);

	if (reserve->used == 0)
		madvise(reserve->pages, reserve->mapped_size, MADV_DONTNEED);
}

static int claim(struct nd_reserve *reserve, int node, struct nd_error *err)
{
	reserve->pages = nd_memory_map_reserved_huge_pages(reserve->mapped_size, node);
	reserve->locked = reserve->pages; /* those are never swapped */
	if (reserve->pages)
		return 0;

	if (nd_room_check_memory(reserve->size, node, err) < 0)
		return err->code;
	reserve->pages = nd_memory_map(reserve->mapped_size, node);
	if (!reserve->pages)
		return nd_fail(err, -errno, "mapping %s", nd_size_format(reserve->size).text);

	madvise(reserve->pages, reserve->mapped_size, MADV_HUGEPAGE);
	for (size_t at = 0; at < reserve->size; at += reserve->page_size)
		reserve->pages[at] = 0;
	reserve->locked = mlock(reserve->pages, reserve->size) == 0;
	if (!reserve->locked)
		nd_log_warning_once(
			"the reserve may be swapped out: locking it needs CAP_IPC_LOCK or RLIMIT_MEMLOCK: %m");
	return 0;
}

static int map_for_later(struct nd_reserve *reserve, int node, struct nd_error *err)
{
	reserve->pages = nd_memory_map(reserve->mapped_size, node);
	return reserve->pages
		       ? 0
		       : nd_fail(err, -errno, "mapping %s", nd_size_format(reserve->size).text);
}

int nd_reserve_init(struct nd_reserve *reserve, const struct nd_plan_drain *place,
		    struct nd_loop *loop, struct nd_error *err)
{
	size_t page_size = (size_t)getpagesize();
	uint64_t modest = nd_room_for_memory().available / DEFAULT_ONE_IN;
	uint64_t size = place->reserve.given ? place->reserve.bytes : MIN(DEFAULT_SIZE, modest);

	*reserve = (struct nd_reserve){
		.claimed = place->reserve.given,
		.page_size = page_size,
		.page_count = (uint32_t)MIN(size / page_size, ND_NO_CHAIN - WORD_BITS),
		.mapped_size = ND_ROUND_UP(size, ND_HUGE_PAGE),
		.loop = loop,
		.unused.expire = return_to_system,
	};
	reserve->size = reserve->page_count * page_size;
	if (reserve->size == 0)
		return 0;
	if ((reserve->claimed ? claim : map_for_later)(reserve, place->memory_node, err) < 0)
		return nd_wrap(err, "the reserve of node %d", place->node);

	reserve->next = calloc(reserve->page_count, sizeof(*reserve->next));
	reserve->taken = calloc(reserve->page_count / WORD_BITS + 1, sizeof(*reserve->taken));
	if (!reserve->next || !reserve->taken)
		return nd_fail(err, -ENOMEM, "the reserve of node %d", place->node);
	return 0;
}

void nd_reserve_deinit(struct nd_reserve *reserve)
{
	if (reserve->pages)
		munmap(reserve->pages, reserve->mapped_size);
	free(reserve->next);
	free(reserve->taken);
	*reserve = (struct nd_reserve){0};
}

static uint64_t bit_of(uint32_t page)
{
	return UINT64_C(1) << (page % WORD_BITS);
}

/* The next free page after the last one taken. There must be one. */
static uint32_t take_page(struct nd_reserve *reserve)
{
	uint32_t page = reserve->cursor;

	for (;;) {
		if (page >= reserve->page_count)
			page = 0;

		uint64_t word = reserve->taken[page / WORD_BITS];
		if (!(word & bit_of(page)))
			break;
		page = word == UINT64_MAX ? ND_ROUND_UP(page + 1, WORD_BITS) : page + 1;
	}
	reserve->taken[page / WORD_BITS] |= bit_of(page);
	reserve->cursor = page + 1;
	return page;
}

nd_chain nd_reserve_take(struct nd_reserve *reserve, size_t size, uint64_t *account)
{
	uint64_t left = reserve->size - reserve->used;
	nd_chain chain, *link = &chain;

	if (size > left)
		return ND_NO_CHAIN;
	size = ND_ROUND_UP(size, reserve->page_size);
	if (*account + size > SHARE_OF_FREE * (left - size))
		return ND_NO_CHAIN;

	for (size_t taken = 0; taken < size; taken += reserve->page_size) {
		*link = take_page(reserve);
		link = &reserve->next[*link];
	}
	*link = ND_NO_CHAIN;
	*account += size;
	reserve->used += size;
	reserve->peak = MAX(reserve->peak, reserve->used);
	return chain;
}

void nd_reserve_give_back(struct nd_reserve *reserve, nd_chain chain, uint64_t *account)
{
	for (uint32_t page = chain; page != ND_NO_CHAIN; page = reserve->next[page]) {
		reserve->taken[page / WORD_BITS] &= ~bit_of(page);
		reserve->used -= reserve->page_size;
		*account -= reserve->page_size;
	}
	if (reserve->used > 0)
		return;
	reserve->cursor = 0;
	if (!reserve->claimed)
		nd_loop_set_timer(reserve->loop, &reserve->unused, KEPT_AFTER_USE);
}

uint8_t *nd_reserve_run(const struct nd_reserve *reserve, nd_chain chain, size_t offset,
			size_t *size)
{
	uint32_t first = chain;

	for (; offset >= reserve->page_size; offset -= reserve->page_size)
		first = reserve->next[first];

	uint32_t last = first;
	while (reserve->next[last] == last + 1)
		last++;
	*size = (last - first + 1) * reserve->page_size - offset;
	return reserve->pages + first * reserve->page_size + offset;
}
