/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/repeats.h"

#include <string.h>
#include <xxhash.h>

static uint64_t hash_of(const struct nd_event *last, const struct nd_ftrace_records *page)
{
	uint64_t hash = XXH3_64bits_withSeed(last->host, strlen(last->host), last->cpu);

	hash = XXH3_64bits_withSeed(last->channel, strlen(last->channel), hash);
	return XXH3_64bits_withSeed(page->next, page->end - page->next, hash);
}

bool nd_page_is_repeated(struct nd_repeats *repeats, const struct nd_event *last, uint64_t begin,
			 const struct nd_ftrace_records *page)
{
	struct nd_seen_page seen = {.begin = begin, .hash = hash_of(last, page), .reader = last};
	bool repeated = false;
	size_t kept = 0;

	for (ND_EACH(known, &repeats->pages)) {
		repeated |=
			known->begin == begin && known->hash == seen.hash && known->reader != last;
		if (known->begin >= last->time)
			repeats->pages.items[kept++] = *known;
	}
	repeats->pages.count = kept;
	if (!repeated)
		*nd_list_add(&repeats->pages) = seen;
	return repeated;
}
