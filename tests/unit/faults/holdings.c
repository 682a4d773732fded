/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/faults/holdings.h"

#include <dirent.h>
#include <err.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
	MAX_BLOCKS = 256
};

/* All are relaxed, or they would order the engine's threads and hide its races from TSan. */
static const void *_Atomic blocks[MAX_BLOCKS];
static atomic_long mapped_pages, threads, bad_closes;

static bool replace_block(const void *old, const void *new)
{
	for (size_t i = 0; i < MAX_BLOCKS; i++) {
		const void *found = atomic_load_explicit(&blocks[i], memory_order_relaxed);

		if (found == old && atomic_compare_exchange_strong_explicit(&blocks[i], &found, new,
									    memory_order_relaxed,
									    memory_order_relaxed))
			return true;
	}
	return false;
}

void *holdings_add_block(void *block)
{
	if (block && !replace_block(NULL, block))
		errx(EXIT_FAILURE, "over %d blocks are held", MAX_BLOCKS);
	return block;
}

void holdings_remove_block(const void *block)
{
	if (block)
		replace_block(block, NULL);
}

void holdings_add_pages(long count)
{
	atomic_fetch_add_explicit(&mapped_pages, count, memory_order_relaxed);
}

void holdings_add_threads(long count)
{
	atomic_fetch_add_explicit(&threads, count, memory_order_relaxed);
}

void holdings_add_bad_close(void)
{
	atomic_fetch_add_explicit(&bad_closes, 1, memory_order_relaxed);
}

static long count_descriptors(void)
{
	DIR *all = opendir("/proc/self/fd");
	long count = 0;

	if (!all)
		err(EXIT_FAILURE, "counting descriptors");
	while (readdir(all))
		count++;
	closedir(all);
	return count;
}

struct holdings holdings_count(void)
{
	struct holdings holdings = {0, mapped_pages, count_descriptors(), threads, bad_closes};

	for (size_t i = 0; i < MAX_BLOCKS; i++)
		holdings.blocks += blocks[i] != NULL;
	return holdings;
}
