/* SPDX-License-Identifier: GPL-2.0-only */
/* A page of this machine's own ftrace buffers. */
#pragma once

#include "consumerd/formats/dat/format.h"
#include "consumerd/formats/dat/records.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(long) == 8,
	       "pages and files are laid out for such a machine");

#define ND_THIS_MACHINE ((struct nd_ftrace_machine){.big_endian = false, .long_size = 8})

struct nd_page {
	uint64_t time; /* which the first record's delta is added to */
	uint64_t commit;
	uint8_t records[];
};

static inline size_t nd_page_length(const struct nd_page *page)
{
	return page->commit & ND_PAGE_LENGTH_MASK;
}

/* What a walk over its first events found. */
struct nd_page_survey {
	unsigned events;
	size_t length;	      /* up to the end of the last of them */
	uint64_t first, last; /* their times; the page's own if there are none */
};

struct nd_page_survey nd_page_survey(const struct nd_page *page, size_t page_size,
				     unsigned most_events);

/* The events lost before it: 0 if none were, and UINT64_MAX if it does not say how many. */
uint64_t nd_page_loss(const struct nd_page *page, size_t page_size);
