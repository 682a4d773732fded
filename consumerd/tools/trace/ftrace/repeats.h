/* SPDX-License-Identifier: GPL-2.0-only */
/* Snapshots that overlap hold the same pages. Each belongs to the recording that meets it first. */
#pragma once

#include "common/list.h"
#include "consumerd/formats/dat/records.h"
#include "consumerd/tools/trace/event.h"

struct nd_met_page {
	uint64_t begin, hash;
	const void *reader;
};

/* Starts as zeros. */
struct nd_repeats {
	ND_LIST(struct nd_met_page) pages;
};

/* Whether another reader has met this page, which begins at `begin`. `last` is this reader's last
 * event, and no other reader may be behind it. */
bool nd_page_is_repeated(struct nd_repeats *repeats, const struct nd_event *last, uint64_t begin,
			 const struct nd_ftrace_records *page);
