/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/chart.h"

#include "common/units.h"
#include "consumerd/report/advice.h"
#include "consumerd/report/ranking.h"
#include "consumerd/report/timeline.h"
#include "consumerd/report/words.h"

#include <inttypes.h>

enum {
	HEIGHT = 40,
	TICKS = 4,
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
		nd_add_loss(&row->lost, stream->lost);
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

static void draw_row(const struct chart *chart, const struct nd_timeline *row, FILE *out)
{
	double ring = (double)nd_ring_bytes(row->channel->advice.recorded);

	fprintf(out, "<div class=row><b>CPU %" PRIu32 "</b>", row->streams->cpu);
	fprintf(out, "<svg viewBox='0 0 %d %d' preserveAspectRatio=none>", ND_TIMELINE_STEPS,
		HEIGHT);
	draw_steps("rate", row->rate, chart->top_rate, out);
	for (enum nd_cause cause = 0; cause <= ND_CAUSE_UNKNOWN; cause++)
		draw_gaps(row, cause, out);
	fprintf(out, "<path class=ring d='M0 %dH%d'/>", level(ring, chart->top_fill),
		ND_TIMELINE_STEPS);
	draw_steps("fill", row->fill, chart->top_fill, out);
	fprintf(out, "</svg><span>%s", nd_size_format(row->bytes).text);
	if (row->lost.events > 0)
		fprintf(out, "<em>%s lost</em>", nd_say_amount(row->lost.events, "event").text);
	if (row->lost.packets > 0)
		fprintf(out, "<em>%s lost</em>", nd_say_amount(row->lost.packets, "packet").text);
	fputs("</span></div>\n", out);
}

static void draw_heading(const struct chart *chart, const struct nd_report_channel *channel,
			 FILE *out)
{
	fprintf(out,
		"<p class=legend><i class=rate></i>Rate, up to %s/s <i class=fill></i>Known fill, up to %s "
		"<i class=ring></i>Ring of %s%s <i class=gap></i>Gap</p>\n",
		nd_size_format((uint64_t)MIN(chart->top_rate, 0x1p63)).text,
		nd_size_format((uint64_t)MIN(chart->top_fill, 0x1p63)).text,
		nd_size_format(nd_ring_bytes(channel->advice.recorded)).text,
		channel->advice.count_assumed ? " (assumed)" : "");
	fputs("<div class=axis><div><span>0</span>", out);
	for (int tick = 1; tick <= TICKS; tick++)
		fprintf(out, "<span>%s</span>",
			nd_say_duration((channel->end - channel->begin) / TICKS * tick).text);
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
	draw_heading(&chart, channel, out);
	for (ND_EACH(row, &chart))
		draw_row(&chart, row, out);
	if (left_out > 0)
		fprintf(out, "<p>Not drawn: %s with less loss or data.</p>",
			nd_say_amount(left_out, "CPU").text);
	fputs("</figure>\n", out);
	free(chart.items);
}
