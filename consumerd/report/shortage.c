/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/shortage.h"

#include "common/clock.h"

#define MIN_RECOVERY (250 * ND_MILLISECOND)

static double lost_bytes(const struct nd_report_stream *stream, const struct nd_loss *gap,
			 struct nd_channel_advice *advice)
{
	double subbuf_size = (double)advice->recorded.subbuf_size,
	       events = (double)gap->count.events;
	double in_packets = (double)gap->count.packets * subbuf_size;

	if (events == 0 || stream->event_size > 0)
		return in_packets + events * stream->event_size;

	/* Too much if the load ended within the gap; but no event is larger than a sub-buffer. */
	double seconds = (double)(nd_gap_end(gap, stream) - gap->begin) / ND_SECOND;
	double by_rate = stream->onset.bytes_per_second * seconds;
	advice->lost_bytes_by_rate = true;
	return in_packets + MIN(MAX(by_rate, subbuf_size), events * subbuf_size);
}

static void add_gap(struct nd_shortages *parts, const struct nd_report_stream *stream,
		    const struct nd_loss *gap, struct nd_channel_advice *advice)
{
	if (gap->cause != ND_CAUSE_RING_FULL && gap->cause != ND_CAUSE_RESERVE_FULL &&
	    gap->cause != ND_CAUSE_UNKNOWN)
		return;
	if (gap->count.packets == 0 && gap->end <= stream->unfilled_until) {
		advice->oversized_events = true;
		return;
	}

	struct nd_shortage *part = nd_list_add(parts);
	double bytes = lost_bytes(stream, gap, advice);

	*part = (struct nd_shortage){.begin = gap->begin, .end = nd_gap_end(gap, stream)};
	advice->overwrite |= gap->count.packets > 0;
	if (gap->cause == ND_CAUSE_RESERVE_FULL)
		part->lost_to_disk = bytes;
	else if (gap->cause == ND_CAUSE_RING_FULL && stream->reserve > 0)
		part->lost_in_ring = bytes;
	else /* without a reserve, a slow disk too shows as a full ring */
		part->lost_unexplained = bytes;
}

/* A backlog is taken to need as long to clear as it did to build up. */
static bool absorb(struct nd_shortage *shortage, const struct nd_shortage *later)
{
	if (later->begin > shortage->end + MAX(shortage->end - shortage->begin, MIN_RECOVERY))
		return false;
	shortage->end = MAX(shortage->end, later->end);
	shortage->backlog = MAX(shortage->backlog, later->backlog);
	shortage->lost_in_ring += later->lost_in_ring;
	shortage->lost_to_disk += later->lost_to_disk;
	shortage->lost_unexplained += later->lost_unexplained;
	return true;
}

static int by_beginning(const void *first, const void *second)
{
	const struct nd_shortage *a = first, *b = second;

	return ND_COMPARE(a->begin, b->begin);
}

void nd_find_shortages(struct nd_shortages *shortages, const struct nd_report_stream *stream,
		       struct nd_channel_advice *advice)
{
	struct nd_shortages parts = {0};
	struct nd_shortage *last = NULL;

	for (ND_EACH(gap, &stream->gaps))
		add_gap(&parts, stream, gap, advice);
	for (ND_EACH(delay, &stream->delays))
		*nd_list_add(&parts) = (struct nd_shortage){.begin = delay->begin,
							    .end = delay->end,
							    .backlog = (double)delay->backlog};
	nd_list_sort(&parts, by_beginning);

	for (ND_EACH(part, &parts)) {
		if (last && absorb(last, part))
			continue;
		last = nd_list_add(shortages);
		*last = *part;
		last->node = stream->node;
	}
	free(parts.items);
}
