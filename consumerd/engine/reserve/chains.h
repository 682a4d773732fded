/* SPDX-License-Identifier: GPL-2.0-only */
/* An allocator of page numbers. It links them into chains, which are contiguous where they can be,
 * so any mix of sizes can use every page. It starts with no page free. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint32_t nd_chain; /* its first page */

#define ND_NO_CHAIN UINT32_MAX
#define ND_MAX_CHAINED_PAGES (ND_NO_CHAIN - 128)

enum {
	ND_CHAIN_ORDERS = 7 /* pages are taken in blocks of 1, 2, 4 ... 64 */
};

struct nd_chains {
	uint32_t free_count;
	uint32_t end; /* no page from here on is free or taken */
	uint32_t cursors[ND_CHAIN_ORDERS];
	uint32_t *next; /* by page: the one after it in its chain */
	uint64_t *free; /* a bit per page */
};

/* Borrows `next`, which has room for each page. False without memory. Deinit in any case. */
bool nd_chains_init(struct nd_chains *chains, uint32_t page_count, uint32_t *next);
void nd_chains_deinit(struct nd_chains *chains);

void nd_chains_add(struct nd_chains *chains, uint32_t first, uint32_t count);

/* Does nothing, and returns false, unless all those pages are free. */
bool nd_chains_remove(struct nd_chains *chains, uint32_t first, uint32_t count);

/* These give ND_NO_CHAIN if there are not that many free pages; for the second, in a row. */
nd_chain nd_chains_take(struct nd_chains *chains, uint32_t count);
nd_chain nd_chains_take_run(struct nd_chains *chains, uint32_t count);

/* Returns its number of pages. */
uint32_t nd_chains_give_back(struct nd_chains *chains, nd_chain chain);

/* Has the next takes begin at the lowest page, which may still be in the cache. */
void nd_chains_rewind(struct nd_chains *chains);

/* The page at `index` in a chain. Sets `count` to the pages in a row from there. */
uint32_t nd_chains_run(const struct nd_chains *chains, nd_chain chain, uint32_t index,
		       uint32_t *count);
