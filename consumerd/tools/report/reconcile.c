/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/report.h"

static void cancel_out(uint64_t *a, uint64_t *b)
{
	uint64_t shared = MIN(*a, *b);

	*a -= shared;
	*b -= shared;
}

static size_t first_ending_from(const struct nd_losses *steps, uint64_t time)
{
	size_t low = 0, high = steps->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (steps->items[middle].end < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void cancel_overlaps(struct nd_loss *journaled, struct nd_losses *steps)
{
	for (size_t i = first_ending_from(steps, journaled->begin);
	     i < steps->count && steps->items[i].begin <= journaled->end &&
	     nd_any_loss(journaled->count);
	     i++) {
		cancel_out(&journaled->count.events, &steps->items[i].count.events);
		cancel_out(&journaled->count.packets, &steps->items[i].count.packets);
	}
}

static int by_end(const void *first, const void *second)
{
	const struct nd_loss *a = first, *b = second;

	return ND_COMPARE(a->end, b->end) ?: ND_COMPARE(b->begin, a->begin);
}

void nd_reconcile(const struct nd_report_stream *stream, struct nd_losses *steps,
		  struct nd_losses *outside)
{
	struct nd_losses journaled = {0};
	uint64_t unmatched = 0;

	for (ND_EACH(gap, &stream->gaps)) {
		struct nd_loss *copy = nd_list_add(&journaled);

		*copy = *gap;
		/* The consumer counts a cut packet as one event, so that readers show it. */
		if (gap->cause == ND_CAUSE_KILLED_WRITER)
			copy->count.events = nd_sum(gap->count.events, gap->count.packets);
	}

	/* A merged journal entry can span entries of other causes, and must not cancel their steps,
	 * so entries are matched in the order of their ends. Steps across absent packets also
	 * include older losses, so they are matched last. */
	nd_list_sort(&journaled, by_end);
	for (ND_EACH(entry, &journaled)) {
		cancel_overlaps(entry, steps);
		cancel_overlaps(entry, outside);
		if (entry->end <= stream->end && entry->cause != ND_CAUSE_KILLED_WRITER)
			unmatched = nd_sum(unmatched, entry->count.events);
	}

	/* The tracer's count is a running total, so it includes these events even if no time
	 * matches. */
	for (ND_EACH(step, steps))
		cancel_out(&unmatched, &step->count.events);
	free(journaled.items);
}
