/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/timeline.h"

#include "common/clock.h"
#include "consumerd/tools/report/report.h"
#include "consumerd/tools/trace/survey/survey.h"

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
	double filled = 0;

	for (int step = (int)from; step <= (int)to; step++) {
		double share = to > from ? (MIN(to, step + 1) - MAX(from, step)) / (to - from) : 1;

		filled += share * (double)packet->content;
		timeline->rate[step] += rate * share;
		timeline->fill[step] = MAX(timeline->fill[step], filled);
	}
}

/* A journal gives only the peak backlog. Before the peak, the bytes produced so far bound it. */
static void add_delay(struct nd_timeline *timeline, const struct nd_report_delay *delay)
{
	int last = (int)place_of(timeline, delay->end);
	double produced = 0, peak = (double)delay->backlog;

	for (int step = (int)place_of(timeline, delay->begin); step <= last; step++) {
		produced += timeline->rate[step] * step_duration(timeline) / ND_SECOND;
		timeline->fill[step] =
			MAX(timeline->fill[step], step == last ? peak : MIN(produced, peak));
	}
}

static bool found_ring_full(const struct nd_report_stream *stream, const struct nd_loss *gap)
{
	return gap->end > stream->unfilled_until && gap->cause != ND_CAUSE_KILLED_WRITER &&
	       gap->cause != ND_CAUSE_DAMAGED_RING && gap->cause != ND_CAUSE_SWITCHED_OFF &&
	       gap->cause != ND_CAUSE_CRASH;
}

static void add_gap(struct nd_timeline *timeline, const struct nd_report_stream *stream,
		    const struct nd_loss *gap)
{
	double held = (double)nd_ring_bytes(timeline->channel->advice.recorded);
	int first = (int)place_of(timeline, gap->begin), last = (int)place_of(timeline, gap->end);

	/* The backlog that used up the reserve is there for as long as the gap lasts. */
	if (gap->cause == ND_CAUSE_RESERVE_FULL)
		held = MAX(held, timeline->fill[first]);
	for (int step = first; step <= last; step++) {
		if (found_ring_full(stream, gap))
			timeline->fill[step] = MAX(timeline->fill[step], held);
		timeline->causes[step] |= 1U << gap->cause;
	}
}

void nd_timeline_read(struct nd_timeline *timeline)
{
	for (size_t i = 0; i < timeline->stream_count; i++) {
		const struct nd_report_stream *stream = &timeline->streams[i];

		nd_stream_walk(stream, NULL, add_packet, timeline);
		for (ND_EACH(delay, &stream->delays))
			add_delay(timeline, delay);
		for (ND_EACH(gap, &stream->gaps))
			add_gap(timeline, stream, gap);
	}
}
