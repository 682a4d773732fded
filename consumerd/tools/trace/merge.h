/* SPDX-License-Identifier: GPL-2.0-only */
/* Many cursors as one. Equal times come in the order in which their cursors were added. */
#pragma once

#include "common/list.h"
#include "consumerd/tools/trace/cursor.h"

struct nd_merge_entry {
	uint64_t time;
	uint32_t rank;
	bool has_event;
	struct nd_cursor *cursor;
};

/* Starts as zeros. */
struct nd_merge {
	ND_LIST(struct nd_merge_entry) heap;
	uint32_t added;
};

/* Takes the cursor, and frees it when it ends. Cursors may join between steps. One that is being
 * stepped may add some too, with times no earlier than its own was before. */
void nd_merge_add(struct nd_merge *merge, struct nd_cursor *cursor);

/* Steps one cursor at most, and ends once all are past `until`. An event lasts until the next call.
 */
enum nd_step nd_merge_step(struct nd_merge *merge, uint64_t until, const struct nd_event **event);

void nd_merge_deinit(struct nd_merge *merge);
