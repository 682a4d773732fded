/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/merge.h"
#include "consumerd/tools/trace/bookmarks.h"

static bool precedes(const struct nd_merge_entry *a, const struct nd_merge_entry *b)
{
	return a->time != b->time ? a->time < b->time : a->rank < b->rank;
}

void nd_merge_add(struct nd_merge *merge, struct nd_cursor *cursor)
{
	struct nd_merge_entry entry = {
		.time = cursor->event.time, .rank = merge->added++, .cursor = cursor};
	size_t at = merge->heap.count;

	*nd_list_add(&merge->heap) = entry;
	for (; at > 0 && precedes(&entry, &merge->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
		merge->heap.items[at] = merge->heap.items[(at - 1) / 2];
	merge->heap.items[at] = entry;
}

static void replace_first(struct nd_merge *merge, struct nd_merge_entry entry)
{
	struct nd_merge_entry *heap = merge->heap.items;
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < merge->heap.count; at = child) {
		if (child + 1 < merge->heap.count && precedes(&heap[child + 1], &heap[child]))
			child++;
		if (!precedes(&heap[child], &entry))
			break;
		heap[at] = heap[child];
	}
	heap[at] = entry;
}

static enum nd_step step_first(struct nd_merge *merge)
{
	struct nd_merge_entry entry = merge->heap.items[0];
	enum nd_step step = entry.cursor->step(entry.cursor);

	if (step == ND_STEP_END) {
		nd_bookmark_advance(entry.cursor->event.bookmark, entry.cursor->event.time);
		entry.cursor->free(entry.cursor);
		entry = merge->heap.items[--merge->heap.count];
	} else {
		entry.time = entry.cursor->event.time;
		entry.has_event = step == ND_STEP_EVENT;
	}
	replace_first(merge, entry);
	return step;
}

enum nd_step nd_merge_step(struct nd_merge *merge, uint64_t until, const struct nd_event **event)
{
	struct nd_merge_entry *first = merge->heap.items;

	if (merge->heap.count == 0 || first->time > until)
		return ND_STEP_END;
	if (!first->has_event) {
		uint32_t stepped = first->rank;

		const enum nd_step step = step_first(merge);

		first = merge->heap.items;
		if (step == ND_STEP_IDLE && first->rank == stepped)
			return ND_STEP_IDLE;
		if (merge->heap.count == 0 || !first->has_event || first->time > until)
			return ND_STEP_PASSED;
	}
	first->has_event = false;
	*event = &first->cursor->event;
	return ND_STEP_EVENT;
}

void nd_merge_deinit(struct nd_merge *merge)
{
	for (ND_EACH(entry, &merge->heap))
		entry->cursor->free(entry->cursor);
	free(merge->heap.items);
	*merge = (struct nd_merge){0};
}
