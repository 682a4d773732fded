/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/reserve/chains.h"
#include "common/macros.h"

#include <stdlib.h>
#include <string.h>

enum {
	SPARE_ONE_IN = 16, /* of a chain's pages, the most that its last block may leave over */
	WORD_BITS = 64,
};

bool nd_chains_init(struct nd_chains *chains, uint32_t page_count, uint32_t *next)
{
	*chains = (struct nd_chains){
		.next = next,
		.free = calloc(page_count / WORD_BITS + 1, sizeof(*chains->free)),
	};
	return chains->free;
}

void nd_chains_deinit(struct nd_chains *chains)
{
	free(chains->free);
	*chains = (struct nd_chains){0};
}

static uint64_t bit_of(uint32_t page)
{
	return UINT64_C(1) << (page % WORD_BITS);
}

static bool is_free(const struct nd_chains *chains, uint32_t page)
{
	return chains->free[page / WORD_BITS] & bit_of(page);
}

static void flip(struct nd_chains *chains, uint32_t first, uint32_t count)
{
	for (uint32_t page = first; page < first + count; page++)
		chains->free[page / WORD_BITS] ^= bit_of(page);
}

void nd_chains_add(struct nd_chains *chains, uint32_t first, uint32_t count)
{
	flip(chains, first, count);
	chains->free_count += count;
	chains->end = MAX(chains->end, first + count);
}

bool nd_chains_remove(struct nd_chains *chains, uint32_t first, uint32_t count)
{
	for (uint32_t page = first; page < first + count; page++)
		if (!is_free(chains, page))
			return false;
	flip(chains, first, count);
	chains->free_count -= count;
	if (chains->end == first + count)
		chains->end = first;
	return true;
}

/* Takes those pages. Returns the place for the link that follows them. */
static nd_chain *append(struct nd_chains *chains, nd_chain *link, uint32_t first, uint32_t count)
{
	flip(chains, first, count);
	chains->free_count -= count;
	for (uint32_t page = first; page < first + count; page++) {
		*link = page;
		link = &chains->next[page];
	}
	*link = ND_NO_CHAIN;
	return link;
}

/* The next free block of 2^order pages, aligned to its size, after the last such one found. */
static uint32_t find_block(struct nd_chains *chains, unsigned order)
{
	uint32_t length = 1U << order, page = chains->cursors[order];
	uint64_t bits = UINT64_MAX >> (WORD_BITS - length);

	if (length > chains->end)
		return ND_NO_CHAIN;
	for (uint64_t passed = 0; passed < chains->end + WORD_BITS;) {
		if (page + length > chains->end)
			page = 0;

		uint64_t word = chains->free[page / WORD_BITS];
		if ((word >> page % WORD_BITS & bits) == bits) {
			chains->cursors[order] = page + length;
			return page;
		}
		uint32_t step = word == 0 ? WORD_BITS - page % WORD_BITS : length;
		page += step;
		passed += step;
	}
	return ND_NO_CHAIN;
}

/* Takes aligned blocks, largest first. A write can have only so many runs of pages, and taking just
 * any free page would fragment the reserve more with each pass. A remainder that nearly fills a
 * block takes that block, rather than several small ones. */
nd_chain nd_chains_take(struct nd_chains *chains, uint32_t count)
{
	unsigned order = ND_CHAIN_ORDERS - 1;
	uint32_t spare = count / SPARE_ONE_IN;
	nd_chain chain = ND_NO_CHAIN, *link = &chain;

	if (count > chains->free_count)
		return ND_NO_CHAIN;
	while (count > 0) {
		uint32_t block = 1U << order, length = MIN(block, count);
		uint32_t first = block - length <= spare ? find_block(chains, order) : ND_NO_CHAIN;

		if (first == ND_NO_CHAIN) {
			order--;
			continue;
		}
		link = append(chains, link, first, length);
		count -= length;
	}
	return chain;
}

nd_chain nd_chains_take_run(struct nd_chains *chains, uint32_t count)
{
	nd_chain chain = ND_NO_CHAIN;

	for (uint32_t first = 0, page = 0; chain == ND_NO_CHAIN && first + count <= chains->end;) {
		uint64_t word = chains->free[page / WORD_BITS];
		bool uniform = page % WORD_BITS == 0 && (word == 0 || word == UINT64_MAX);
		bool was_free = is_free(chains, page);

		page += uniform ? WORD_BITS : 1;
		if (!was_free)
			first = page;
		else if (page - first >= count)
			append(chains, &chain, first, count);
	}
	return chain;
}

uint32_t nd_chains_give_back(struct nd_chains *chains, nd_chain chain)
{
	uint32_t count = 0;

	for (uint32_t page = chain; page != ND_NO_CHAIN; page = chains->next[page], count++)
		flip(chains, page, 1);
	chains->free_count += count;
	return count;
}

void nd_chains_rewind(struct nd_chains *chains)
{
	memset(chains->cursors, 0, sizeof(chains->cursors));
}

uint32_t nd_chains_run(const struct nd_chains *chains, nd_chain chain, uint32_t index,
		       uint32_t *count)
{
	uint32_t first = chain;

	for (; index > 0; index--)
		first = chains->next[first];

	uint32_t last = first;
	while (chains->next[last] == last + 1)
		last++;
	*count = last - first + 1;
	return first;
}
