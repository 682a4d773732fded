/* SPDX-License-Identifier: GPL-2.0-only */
/* Pages on their way to becoming one packet. They are read straight into it.
 *
 * Each look at a ring that is not full gives a page that is mostly empty, so small pages are
 * joined. The kernel leaves a loss uncounted on a page that has no room for the count; such a page
 * is split.
 */
#pragma once

#include "consumerd/formats/dat/page.h"

enum {
	ND_BATCH_SPARE_PAGES = 2 /* for splitting */
};

struct nd_batch {
	uint8_t *bytes; /* NULL while it has no memory */
	size_t page_size, capacity;
	size_t count;
	uint64_t owed; /* a loss that has had no page to be marked on; UINT64_MAX if uncounted */
	bool has_gap;
	uint64_t gap_time; /* an uncounted loss is owed to the first event from this time on */
};

static inline struct nd_page *nd_batch_page(const struct nd_batch *batch, size_t index)
{
	return (struct nd_page *)(batch->bytes + index * batch->page_size);
}

/* Takes in the `count` pages that lie after its last. `lost` has the loss before each, which
 * replaces the kernel's marks: 0 for none, UINT64_MAX if uncounted. */
void nd_batch_absorb(struct nd_batch *batch, size_t count, const uint64_t *lost);

/* To be marked on the next page. */
void nd_batch_owe(struct nd_batch *batch, uint64_t lost);
