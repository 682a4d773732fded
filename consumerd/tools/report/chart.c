/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/output.h"

#include "common/clock.h"
#include "common/units.h"
#include "consumerd/tools/report/ranking.h"
#include "consumerd/tools/report/report.h"
#include "consumerd/tools/report/timeline.h"
#include "consumerd/tools/report/words.h"

#include <inttypes.h>

enum {
	HEIGHT = 48,
	MAX_TICKS = 10,
};

struct chart {
	struct nd_timeline *items;
	size_t count;
	double top_rate, top_fill;
};

static void list_cpus(struct chart *chart, const struct nd_report_channel *channel)
{
	struct nd_timeline *row = NULL;

	for (ND_EACH(stream, &channel->streams)) {
		if (!row || row->streams->cpu != stream->cpu) {
			row = nd_list_add(chart);
			row->channel = channel;
			row->streams = stream;
		}
		row->stream_count++;
		row->bytes += stream->bytes;
		nd_add_total(&row->lost, stream->lost);
	}
}

static int by_cpu(const void *first, const void *second)
{
	const struct nd_timeline *a = first, *b = second;

	return ND_COMPARE(a->streams->cpu, b->streams->cpu);
}

static int by_interest(const void *first, const void *second)
{
	const struct nd_timeline *a = first, *b = second;

	return nd_compare_losses(a->lost, b->lost) ?: ND_COMPARE(b->bytes, a->bytes) ?: by_cpu(a, b);
}

static void read_rows(struct chart *chart)
{
	for (ND_EACH(row, chart)) {
		nd_timeline_read(row);
		for (int step = 0; step < ND_TIMELINE_STEPS; step++) {
			chart->top_rate = MAX(chart->top_rate, row->rate[step]);
			chart->top_fill = MAX(chart->top_fill, row->fill[step]);
		}
	}
}

/* Anything above zero shows. */
static int level(double value, double top)
{
	return HEIGHT - (value > 0 ? MAX((int)(value / top * (HEIGHT - 2)), 1) : 0);
}

static void draw_steps(const char *class, const double *values, double top, FILE *out)
{
	int y = HEIGHT;

	fprintf(out, "<path class=%s d='M0 %d", class, y);
	for (int step = 0; step < ND_TIMELINE_STEPS; step++)
		if (level(values[step], top) != y) {
			y = level(values[step], top);
			fprintf(out, "H%dV%d", step, y);
		}
	fprintf(out, "H%dV%d'/>", ND_TIMELINE_STEPS, HEIGHT);
}

static void draw_gaps(const struct nd_timeline *row, enum nd_cause cause, FILE *out)
{
	bool begun = false;

	for (int step = 0, from = 0; step <= ND_TIMELINE_STEPS; step++) {
		if (step < ND_TIMELINE_STEPS && row->causes[step] & 1U << cause)
			continue;
		if (from < step) {
			fprintf(out, "%sM%d 0H%dV%dH%d", begun ? "" : "<path class=gap d='", from,
				step, HEIGHT, from);
			begun = true;
		}
		from = step + 1;
	}
	if (begun)
		fprintf(out, "'><title>Gap: %s</title></path>", nd_say_cause(cause));
}

static void begin_strip(const char *name, FILE *out)
{
	fprintf(out, "<small>%s</small><svg viewBox='0 0 %d %d' preserveAspectRatio=none>", name,
		ND_TIMELINE_STEPS, HEIGHT);
}

static void end_strip(const struct nd_timeline *row, FILE *out)
{
	for (enum nd_cause cause = 0; cause <= ND_CAUSE_UNKNOWN; cause++)
		draw_gaps(row, cause, out);
	fputs("</svg>", out);
}

static void draw_row(const struct chart *chart, const struct nd_timeline *row, FILE *out)
{
	double ring = (double)nd_ring_bytes(row->channel->advice.recorded);

	fprintf(out, "<div class=row><b>CPU %s</b>", nd_say_cpu(row->streams).text);
	begin_strip("rate", out);
	draw_steps("rate", row->rate, chart->top_rate, out);
	end_strip(row, out);

	begin_strip("fill", out);
	draw_steps("fill", row->fill, chart->top_fill, out);
	fprintf(out, "<path class=ring d='M0 %dH%d'/>", level(ring, chart->top_fill),
		ND_TIMELINE_STEPS);
	end_strip(row, out);

	fprintf(out, "<span>%s stored", nd_size_format(row->bytes).text);
	if (row->lost.events > 0)
		fprintf(out, "<em>%s lost</em>", nd_say_amount(row->lost.events, "event").text);
	if (row->lost.packets > 0)
		fprintf(out, "<em>%s lost</em>", nd_say_amount(row->lost.packets, "packet").text);
	if (row->lost.uncounted_gaps > 0)
		fprintf(out, "<em>%s</em>",
			nd_say_amount(row->lost.uncounted_gaps, "uncounted gap").text);
	fputs("</span></div>\n", out);
}

static void draw_legend(const struct chart *chart, const struct nd_report_channel *channel,
			FILE *out)
{
	fprintf(out,
		"<p class=legend><span><i class=rate></i>Stored rate, 0 to %s%s</span>"
		"<span><i class=fill></i>Known fill of ring and reserve, 0 to %s</span>"
		"<span><i class=ring></i>Ring of %s%s</span><span><i class=gap></i>Gap</span></p>\n",
		nd_size_format((uint64_t)MIN(chart->top_rate, 0x1p63)).text,
		nd_has_seconds(channel) ? "/s" : " per billion ticks",
		nd_size_format((uint64_t)MIN(chart->top_fill, 0x1p63)).text,
		nd_size_format(nd_ring_bytes(channel->advice.recorded)).text,
		channel->advice.count_assumed ? " (assumed)" : "");
}

/* 1, 2 or 5 times a power of ten. */
static uint64_t tick_interval(uint64_t duration)
{
	static const unsigned factors[] = {1, 2, 5};

	for (uint64_t power = ND_MICROSECOND;; power *= 10)
		for (size_t i = 0; i < ND_ARRAY_SIZE(factors); i++)
			if (duration / (factors[i] * power) < MAX_TICKS)
				return factors[i] * power;
}

static void draw_axis(const struct nd_report_channel *channel, FILE *out)
{
	uint64_t duration = channel->end - channel->begin;
	uint64_t interval = tick_interval(duration);
	uint64_t unit = !nd_has_seconds(channel) ? 1
			: duration < ND_SECOND	 ? ND_MILLISECOND
						 : ND_SECOND;

	fputs("<div class=axis><div>", out);
	for (uint64_t time = 0; time < duration; time += interval)
		fprintf(out, "<span style='left:%.2f%%'>%.10g %s</span>",
			100 * (double)time / (double)duration, (double)time / (double)unit,
			unit == 1	    ? "ticks"
			: unit == ND_SECOND ? "s"
					    : "ms");
	fputs("</div></div>\n", out);
}

void nd_channel_write_chart(const struct nd_report_channel *channel, size_t limit, FILE *out)
{
	struct chart chart = {.top_fill = (double)nd_ring_bytes(channel->advice.recorded)};

	list_cpus(&chart, channel);
	size_t left_out = chart.count - MIN(chart.count, limit);
	nd_list_sort(&chart, by_interest);
	chart.count -= left_out;
	nd_list_sort(&chart, by_cpu);
	read_rows(&chart);

	fputs("<figure>", out);
	draw_legend(&chart, channel, out);
	draw_axis(channel, out);
	for (ND_EACH(row, &chart))
		draw_row(&chart, row, out);
	if (left_out > 0)
		fprintf(out, "<p>Not drawn: %s with less loss or data.</p>",
			nd_say_amount(left_out, "CPU").text);
	fputs("</figure>\n", out);
	free(chart.items);
}
