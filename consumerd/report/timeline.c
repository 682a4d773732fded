/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/timeline.h"

#include "common/clock.h"
#include "consumerd/report/advice.h"
#include "consumerd/report/walk.h"

static double step_duration(const struct nd_timeline *timeline)
{
	return (double)MAX(timeline->channel->end - timeline->channel->begin, 1) /
	       ND_TIMELINE_STEPS;
}

/* In steps, with their fraction. */
static double place_of(const struct nd_timeline *timeline, uint64_t time)
{
	uint64_t begin = timeline->channel->begin;

	return MIN((double)(MAX(time, begin) - begin) / step_duration(timeline),
		   ND_TIMELINE_STEPS - 1e-6);
}

/* Spreads the packet's bytes evenly over its time. */
static void add_packet(void *context, const struct nd_report_file *file,
		       const struct nd_report_packet *packet)
{
	struct nd_timeline *timeline = context;
	double from = place_of(timeline, packet->begin), to = place_of(timeline, packet->end);
	double rate = (double)packet->event_bytes * ND_SECOND / step_duration(timeline);

	for (int step = (int)from; step <= (int)to; step++) {
		double share = to > from ? (MIN(to, step + 1) - MAX(from, step)) / (to - from) : 1;

		timeline->rate[step] += rate * share;
	}
	timeline->fill[(int)to] = MAX(timeline->fill[(int)to], (double)packet->content);
}

static void mark(struct nd_timeline *timeline, uint64_t begin, uint64_t end, uint64_t fill,
		 unsigned causes)
{
	for (int step = (int)place_of(timeline, begin); step <= (int)place_of(timeline, end);
	     step++) {
		timeline->fill[step] = MAX(timeline->fill[step], (double)fill);
		timeline->causes[step] |= causes;
	}
}

static bool found_ring_full(const struct nd_report_stream *stream, const struct nd_loss *gap)
{
	return gap->end > stream->unfilled_until && gap->cause != ND_CAUSE_KILLED_WRITER &&
	       gap->cause != ND_CAUSE_DAMAGED_RING;
}

void nd_timeline_read(struct nd_timeline *timeline)
{
	uint64_t ring = nd_ring_bytes(timeline->channel->advice.recorded);

	for (size_t i = 0; i < timeline->stream_count; i++) {
		const struct nd_report_stream *stream = &timeline->streams[i];

		nd_stream_walk(stream, NULL, add_packet, timeline);
		nd_list_for_each(delay, &stream->delays)
			mark(timeline, delay->begin, delay->end, delay->backlog, 0);
		nd_list_for_each(gap, &stream->gaps)
			mark(timeline, gap->begin, gap->end,
			     found_ring_full(stream, gap) ? ring : 0, 1U << gap->cause);
	}
}
