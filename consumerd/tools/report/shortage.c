/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/shortage.h"

#include "common/clock.h"
#include "common/units.h"
#include "consumerd/tools/report/pace.h"
#include "consumerd/tools/report/report.h"

#define MIN_RECOVERY (250 * ND_MILLISECOND)

/* Overflows within this time are taken for one wait of the drain thread. But a program that emits
 * flat out is much faster while its events are discarded, so an overflow's neighbours add little.
 */
#define ONE_WAIT (100 * ND_MILLISECOND)
#define MAX_FROM_NEIGHBOURS ((double)(64 * ND_MIB))

/* No consumer keeps up with a ring that its load fills faster than this. */
#define MIN_FILL_TIME (2 * ND_MILLISECOND)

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
	part->lost = bytes;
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
	shortage->longest_delay = MAX(shortage->longest_delay, later->longest_delay);
	shortage->lost += later->lost;
	shortage->lost_in_ring += later->lost_in_ring;
	shortage->lost_to_disk += later->lost_to_disk;
	shortage->lost_unexplained += later->lost_unexplained;
	return true;
}

/* The bytes of a shortage's overflows. */
struct overflows {
	double all, worst_wait;
	double stored; /* between the first and the last */
};

/* `next` goes through the stream's overflows, from one shortage to the next. */
static struct overflows sum_overflows(const struct nd_shortage *shortage,
				      const struct nd_report_stream *stream, size_t *next,
				      struct nd_channel_advice advice)
{
	const struct nd_report_overflow *items = stream->overflows.items;
	struct overflows sum = {0};
	double in_wait = 0;

	while (*next < stream->overflows.count && items[*next].loss.end < shortage->begin)
		++*next;
	for (size_t first = *next, oldest = first;
	     *next < stream->overflows.count && items[*next].loss.end <= shortage->end; ++*next) {
		double bytes = lost_bytes(stream, &items[*next].loss, &advice);

		for (; nd_sum(items[oldest].loss.end, ONE_WAIT) < items[*next].loss.end; oldest++)
			in_wait -= lost_bytes(stream, &items[oldest].loss, &advice);
		in_wait += bytes;
		sum.all += bytes;
		sum.worst_wait = MAX(sum.worst_wait, MIN(in_wait, bytes + MAX_FROM_NEIGHBOURS));
		sum.stored = (double)(items[*next].stored_before - items[first].stored_before);
	}
	return sum;
}

/* A ring that is drained between overflows needs room for the worst of them, not for their sum. If
 * the cause is unknown, a slow disk is ruled out only if it drained the ring quickly, or if no disk
 * could have kept up. */
static void discount_repeats(struct nd_shortage *shortage, struct overflows overflows,
			     struct nd_ring_shape ring)
{
	double duration = (double)MAX(shortage->end - shortage->begin, 1);
	double load = (overflows.stored + shortage->lost) / duration;
	double ring_bytes = (double)nd_ring_bytes(ring);
	bool disk_ruled_out = overflows.stored / duration * ND_BURST_WINDOW > ring_bytes ||
			      load * MIN_FILL_TIME > ring_bytes;
	double before = nd_shortage_excess(shortage);
	double unseen = MAX(shortage->lost - overflows.all, 0); /* only a journal tells of it */

	shortage->lost_in_ring = MIN(shortage->lost_in_ring, overflows.worst_wait + unseen);
	if (disk_ruled_out)
		shortage->lost_unexplained =
			MIN(shortage->lost_unexplained, overflows.worst_wait + unseen);

	/* The disk's delays would have held up the whole load, not just what was stored of it. */
	double spared = before - nd_shortage_excess(shortage);
	shortage->backlog = MAX(shortage->backlog, MIN(load * (double)shortage->longest_delay,
						       shortage->backlog + spared));
	if (spared > before / 2)
		shortage->outgrown_at = load * ND_SECOND;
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
	size_t first = shortages->count, next = 0;

	for (ND_EACH(gap, &stream->gaps))
		add_gap(&parts, stream, gap, advice);
	for (ND_EACH(delay, &stream->delays))
		*nd_list_add(&parts) = (struct nd_shortage){.begin = delay->begin,
							    .end = delay->end,
							    .backlog = (double)delay->backlog,
							    .longest_delay = delay->longest};
	nd_list_sort(&parts, by_beginning);

	for (ND_EACH(part, &parts)) {
		if (last && absorb(last, part))
			continue;
		last = nd_list_add(shortages);
		*last = *part;
		last->node = stream->node;
	}
	for (size_t i = first; i < shortages->count; i++)
		discount_repeats(&shortages->items[i],
				 sum_overflows(&shortages->items[i], stream, &next, *advice),
				 advice->recorded);
	free(parts.items);
}
