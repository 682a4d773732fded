/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/reserve.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/engine/memory.h"
#include "consumerd/engine/room.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEPT_AFTER_USE (2 * ND_SECOND)

enum {
	DEFAULT_ONE_IN = 16, /* of the memory limit, at most, for all nodes together */
	SPARE_ONE_IN = 16,   /* of a chain's pages, the most that its last block may leave over */
	WORD_BITS = 64,
};

/* The system gives and takes back memory a huge page at a time. */
struct nd_reserve_extent {
	uint16_t taken; /* pages */
	bool held;
};

static struct nd_reserve_extent *extent_of(const struct nd_reserve *reserve, uint32_t page)
{
	return &reserve->extents[page * reserve->page_size / ND_HUGE_PAGE];
}

/* The extents from `offset` on that have no page taken. */
static void return_to_system(struct nd_reserve *reserve, size_t offset)
{
	for (; offset < reserve->mapped_size; offset += ND_HUGE_PAGE) {
		struct nd_reserve_extent *extent = &reserve->extents[offset / ND_HUGE_PAGE];

		if (!extent->held || extent->taken > 0)
			continue;
		madvise(reserve->pages + offset, ND_HUGE_PAGE, MADV_DONTNEED);
		extent->held = false;
		nd_allowance_note(&reserve->allowance, -(int64_t)ND_HUGE_PAGE);
	}
}

static void return_unused(struct nd_timer *timer)
{
	struct nd_reserve *reserve = ND_CONTAINER_OF(timer, struct nd_reserve, unused);

	if (reserve->used == 0)
		return_to_system(reserve, 0);
}

bool nd_reserve_is_overdrawn(const struct nd_reserve *reserve)
{
	return reserve->allowance.is_critical &&
	       reserve->used > MAX(reserve->allowed / 2, ND_HUGE_PAGE);
}

static bool follow_allowance(struct nd_allowance *allowance)
{
	struct nd_reserve *reserve = ND_CONTAINER_OF(allowance, struct nd_reserve, allowance);

	reserve->allowed = MIN(reserve->size, allowance->bytes);
	if (reserve->allowed < reserve->size && reserve->used > reserve->allowed / 2)
		nd_log_warning_once(
			"memory is short: the reserve keeps to %s of its %s, so that no program is killed for it",
			nd_size_format(reserve->allowed).text, nd_size_format(reserve->size).text);

	bool could_shed = reserve->shed && reserve->shed(reserve);
	return_to_system(reserve, allowance->is_critical ? 0 : allowance->bytes);
	return could_shed;
}

/* A disk that is behind must catch up from these pages, and takes huge ones in fewer segments. */
static int map(struct nd_reserve *reserve, int node, struct nd_error *err)
{
	reserve->pages = nd_memory_map(reserve->mapped_size, node);
	if (!reserve->pages)
		return nd_fail(err, -errno, "mapping %s", nd_size_format(reserve->size).text);

	/* Where pages are larger, so are huge ones, and one fault would take more than is allowed.
	 */
	bool huge = reserve->claimed || reserve->page_size == 4 * ND_KIB;
	madvise(reserve->pages, reserve->mapped_size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return 0;
}

static int claim(struct nd_reserve *reserve, int node, struct nd_error *err)
{
	reserve->pages = nd_memory_map_reserved_huge_pages(reserve->mapped_size, node);
	reserve->locked = reserve->pages; /* those are never swapped */
	if (reserve->pages)
		return 0;

	if (nd_room_check_memory(reserve->size, node, err) < 0)
		return err->code;
	if (map(reserve, node, err) < 0)
		return err->code;
	for (size_t at = 0; at < reserve->size; at += reserve->page_size)
		reserve->pages[at] = 0;
	reserve->locked = mlock(reserve->pages, reserve->size) == 0;
	if (!reserve->locked)
		nd_log_warning_once(
			"the reserve may be swapped out: locking it needs CAP_IPC_LOCK or RLIMIT_MEMLOCK: %m");
	return 0;
}

int nd_reserve_init(struct nd_reserve *reserve, const struct nd_plan_drain *place,
		    size_t drain_count, struct nd_loop *loop, struct nd_error *err)
{
	size_t page_size = (size_t)getpagesize();
	uint64_t modest = nd_room_for_memory().limit / DEFAULT_ONE_IN / drain_count;
	uint64_t usual = place->reserve_takes_all ? ND_RESERVE_DEFAULT_SIZE_FOR_ALL
						  : ND_RESERVE_DEFAULT_SIZE;
	uint64_t size = place->reserve.given ? place->reserve.bytes : MIN(usual, modest);

	*reserve = (struct nd_reserve){
		.claimed = place->reserve.given,
		.page_size = page_size,
		.page_count = (uint32_t)MIN(size / page_size, ND_NO_CHAIN - 2 * WORD_BITS),
		.mapped_size = ND_ROUND_UP(size, ND_HUGE_PAGE),
		.loop = loop,
		.unused.expire = return_unused,
	};
	reserve->allowed = reserve->size = reserve->page_count * page_size;
	if (reserve->size == 0)
		return 0;
	if ((reserve->claimed ? claim : map)(reserve, place->memory_node, err) < 0)
		return nd_wrap(err, "the reserve of node %d", place->node);

	reserve->next = calloc(reserve->page_count, sizeof(*reserve->next));
	reserve->taken = calloc(reserve->page_count / WORD_BITS + 1, sizeof(*reserve->taken));
	reserve->extents = calloc(reserve->mapped_size / ND_HUGE_PAGE, sizeof(*reserve->extents));
	if (!reserve->next || !reserve->taken || !reserve->extents)
		return nd_fail(err, -ENOMEM, "the reserve of node %d", place->node);
	if (reserve->claimed)
		return 0;
	return nd_allowance_init(&reserve->allowance, place, drain_count, loop, follow_allowance,
				 err);
}

void nd_reserve_deinit(struct nd_reserve *reserve)
{
	nd_allowance_deinit(&reserve->allowance);
	if (reserve->pages)
		munmap(reserve->pages, reserve->mapped_size);
	free(reserve->next);
	free(reserve->taken);
	free(reserve->extents);
	*reserve = (struct nd_reserve){0};
}

static uint64_t bit_of(uint32_t page)
{
	return UINT64_C(1) << (page % WORD_BITS);
}

/* Takes the first `count` pages of the next free block of 2^order, aligned to its size, after the
 * last such one taken. */
static uint32_t take_block(struct nd_reserve *reserve, unsigned order, uint32_t count)
{
	uint32_t length = 1U << order, page = reserve->cursors[order];
	uint64_t bits = UINT64_MAX >> (WORD_BITS - length);

	if (length > reserve->open_count)
		return ND_NO_CHAIN;
	for (uint64_t passed = 0; passed < reserve->open_count + WORD_BITS;) {
		if (page + length > reserve->open_count)
			page = 0;

		uint64_t *word = &reserve->taken[page / WORD_BITS];
		if (!(*word & bits << page % WORD_BITS)) {
			*word |= bits >> (length - count) << page % WORD_BITS;
			reserve->cursors[order] = page + length;
			return page;
		}
		uint32_t step = *word == UINT64_MAX ? WORD_BITS - page % WORD_BITS : length;
		page += step;
		passed += step;
	}
	return ND_NO_CHAIN;
}

/* There must be that many free pages. A write takes only a few runs of a chain, and taking any free
 * page would cut the runs shorter with every lap of a full reserve. A rest that nearly fills a
 * block takes that one, rather than several small ones from elsewhere. */
static nd_chain take_pages(struct nd_reserve *reserve, uint32_t count)
{
	unsigned order = ND_RESERVE_ORDERS - 1;
	uint32_t spare = count / SPARE_ONE_IN;
	nd_chain chain, *link = &chain;

	while (count > 0) {
		uint32_t block = 1U << order, length = MIN(block, count);
		uint32_t first =
			block - length <= spare ? take_block(reserve, order, length) : ND_NO_CHAIN;

		if (first == ND_NO_CHAIN) {
			order--;
			continue;
		}
		for (uint32_t page = first; page < first + length; page++) {
			*link = page;
			link = &reserve->next[page];
		}
		count -= length;
	}
	*link = ND_NO_CHAIN;
	return chain;
}

static bool is_within_share(const struct nd_reserve *reserve, uint64_t room, size_t size,
			    uint64_t account)
{
	uint64_t left = room - MIN(room, reserve->used);

	if (size > left)
		return false;
	size = ND_ROUND_UP(size, reserve->page_size);
	return account + size <= ND_RESERVE_SHARE_OF_FREE * (left - size);
}

/* Sets `open_count`, and tells whether the taker may have `size` bytes of those pages. */
static bool admit(struct nd_reserve *reserve, size_t size, uint64_t account)
{
	uint64_t open = reserve->size;

	if (reserve->allowance.lane) {
		nd_allowance_refresh(&reserve->allowance);
		open = MIN(open, reserve->allowance.ceiling);
	}
	if (!is_within_share(reserve, reserve->allowed, size, account) ||
	    reserve->used + size > open)
		return false;
	reserve->open_count = (uint32_t)(open / reserve->page_size);
	return true;
}

static uint32_t pages_for(const struct nd_reserve *reserve, size_t size)
{
	return (uint32_t)(ND_ROUND_UP(size, reserve->page_size) / reserve->page_size);
}

static nd_chain charge(struct nd_reserve *reserve, nd_chain chain, uint64_t *account)
{
	for (uint32_t page = chain; page != ND_NO_CHAIN; page = reserve->next[page]) {
		struct nd_reserve_extent *extent = extent_of(reserve, page);

		*account += reserve->page_size;
		reserve->used += reserve->page_size;
		extent->taken++;
		if (!extent->held && !reserve->claimed)
			nd_allowance_note(&reserve->allowance, ND_HUGE_PAGE);
		extent->held = true;
	}
	reserve->peak = MAX(reserve->peak, reserve->used);
	return chain;
}

/* A reserve that is never empty would otherwise touch all its pages, however few it uses. */
static void keep_to_the_start(struct nd_reserve *reserve, size_t wanted)
{
	uint64_t enough = 2 * (reserve->used + wanted) + ND_HUGE_PAGE;

	for (unsigned order = 0; order < ND_RESERVE_ORDERS; order++)
		if (reserve->cursors[order] * reserve->page_size > enough)
			reserve->cursors[order] = 0;
}

nd_chain nd_reserve_take(struct nd_reserve *reserve, size_t size, uint64_t *account)
{
	if (!admit(reserve, size, *account))
		return ND_NO_CHAIN;
	keep_to_the_start(reserve, size);
	return charge(reserve, take_pages(reserve, pages_for(reserve, size)), account);
}

/* The lowest will have been used last, and may still be in the cache. */
static uint32_t find_run(const struct nd_reserve *reserve, uint32_t count)
{
	uint32_t first = 0;

	for (uint32_t page = 0; first + count <= reserve->open_count;) {
		uint64_t word = reserve->taken[page / WORD_BITS];
		bool uniform = page % WORD_BITS == 0 && (word == 0 || word == UINT64_MAX);
		bool taken = word & bit_of(page);

		page += uniform ? WORD_BITS : 1;
		if (taken)
			first = page;
		else if (page - first >= count)
			return first;
	}
	return ND_NO_CHAIN;
}

nd_chain nd_reserve_take_run(struct nd_reserve *reserve, size_t size, uint64_t *account)
{
	if (!admit(reserve, size, *account)) {
		if (reserve->used > 0 || !is_within_share(reserve, reserve->size, size, *account))
			return ND_NO_CHAIN;
		reserve->open_count = reserve->page_count;
	}

	uint32_t count = pages_for(reserve, size), first = find_run(reserve, count);
	if (first == ND_NO_CHAIN)
		return ND_NO_CHAIN;
	for (uint32_t page = first; page < first + count; page++) {
		reserve->taken[page / WORD_BITS] |= bit_of(page);
		reserve->next[page] = page + 1 < first + count ? page + 1 : ND_NO_CHAIN;
	}
	return charge(reserve, first, account);
}

void nd_reserve_give_back(struct nd_reserve *reserve, nd_chain chain, uint64_t *account)
{
	for (uint32_t page = chain; page != ND_NO_CHAIN; page = reserve->next[page]) {
		reserve->taken[page / WORD_BITS] &= ~bit_of(page);
		reserve->used -= reserve->page_size;
		*account -= reserve->page_size;
		extent_of(reserve, page)->taken--;
	}
	if (reserve->allowance.held > reserve->allowance.bytes)
		return_to_system(reserve, reserve->allowance.bytes);
	if (reserve->used > 0)
		return;
	memset(reserve->cursors, 0, sizeof(reserve->cursors));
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

void nd_reserve_fill(struct nd_reserve *reserve, nd_chain chain, const uint8_t *bytes, size_t size,
		     typeof(memcpy) *copy)
{
	for (size_t done = 0, length; done < size; done += length) {
		uint8_t *run = nd_reserve_run(reserve, chain, done, &length);

		length = MIN(length, size - done);
		copy(run, bytes + done, length);
	}
}
