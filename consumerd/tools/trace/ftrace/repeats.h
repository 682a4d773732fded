/* SPDX-License-Identifier: GPL-2.0-only */
/* Overlapping snapshots hold the same pages. Only the first cursor to reach a page returns it. */
#pragma once

#include "common/list.h"
#include "consumerd/formats/dat/records.h"
#include "consumerd/tools/trace/event.h"

struct nd_seen_page {
	uint64_t begin, hash;
	const void *reader;
};

/* Starts as zeros. */
struct nd_repeats {
	ND_LIST(struct nd_seen_page) pages;
};

/* Whether another cursor has seen this page, which begins at `begin`. `last` is this cursor's last
 * event, and no other cursor may be behind it. */
bool nd_page_is_repeated(struct nd_repeats *repeats, const struct nd_event *last, uint64_t begin,
			 const struct nd_ftrace_records *page);
