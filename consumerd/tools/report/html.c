/* SPDX-License-Identifier: GPL-2.0-only */
/* One page with no script, whose policy forbids loading anything. */
#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/tools/report/output.h"
#include "consumerd/tools/report/ranking.h"
#include "consumerd/tools/report/report.h"
#include "consumerd/tools/report/words.h"

#include <inttypes.h>

/* These bound the page's size. */
enum {
	MAX_CHANNELS = 32,
	MAX_ROWS = 1024,
	MAX_GAPS = 20,
};

static const char head[] =
	"<!DOCTYPE html>\n<html lang=en><meta charset=utf-8>\n"
	"<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<meta name=viewport content='width=device-width'>\n"
	"<style>\n"
	":root{color-scheme:light dark;--rate:#4c8fd6;--fill:#e8b04a;--gap:#e0303c;--faint:#8882}\n"
	"body{font:15px/1.45 system-ui,sans-serif;max-width:75em;margin:2em auto;padding:0 1em}\n"
	"h1,h2,li{overflow-wrap:anywhere}h1{font-size:1.4em}h2{font-size:1.15em;margin-top:2em}\n"
	"pre{background:var(--faint);padding:.8em 0;overflow-x:auto;font-size:13px}\n"
	"figure{margin:1em 0;font-size:13px}\n"
	".row,.axis{display:grid;grid-template-columns:4.5em 2.2em 1fr 13em;gap:2px .6em;align-items:center}\n"
	".row{margin:0 0 12px}.row>b,.row>span{grid-row:1/3}.row>span{grid-column:4}\n"
	".row svg{width:100%;height:48px;background:var(--faint)}small{color:gray}\n"
	".axis{position:sticky;top:0;background:Canvas}\n"
	".axis div{grid-column:3;position:relative;height:1.7em}\n"
	".axis span{position:absolute;bottom:0;padding-left:3px;border-left:1px solid gray;white-space:nowrap}\n"
	"em,.warning{display:block;color:var(--gap);font-style:normal}\n"
	"path{vector-effect:non-scaling-stroke}\n"
	".rate{fill:var(--rate);background:var(--rate)}\n"
	".fill{fill:var(--fill);background:var(--fill)}\n"
	".gap{fill:var(--gap);background:var(--gap);opacity:.35}\n"
	".ring{stroke:CanvasText;stroke-dasharray:4;border-top:1px dashed;opacity:.6}\n"
	"i{display:inline-block;width:1.4em;height:.7em;margin-right:.4em}i.ring{height:.3em}\n"
	".legend{display:flex;flex-wrap:wrap;gap:0 1.6em}\n"
	"table{display:block;overflow-x:auto;margin:1em 0;border-collapse:collapse;font-size:14px}\n"
	"td,th{padding:.2em .9em;text-align:left;white-space:nowrap;border-bottom:1px solid var(--faint)}\n"
	"tr>:nth-last-child(-n+3){text-align:right;font-variant-numeric:tabular-nums}\n"
	"</style>\n";

/* All text that may come from a trace goes through here. */
static void write_element(const char *tag, const char *text, FILE *out)
{
	fprintf(out, "<%s>", tag);
	for (; *text; text++)
		if (*text == '<' || *text == '>' || *text == '&')
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	fprintf(out, "</%s>", tag);
}

/* Collects plain text, to be escaped into an element. */
struct text_buffer {
	FILE *file;
	char *text;
	size_t size;
};

static FILE *open_buffer(struct text_buffer *buffer)
{
	buffer->file = nd_allocated(open_memstream(&buffer->text, &buffer->size));
	return buffer->file;
}

static void write_buffer(struct text_buffer *buffer, const char *tag, FILE *out)
{
	nd_allocated(nd_file_close_text(buffer->file, &buffer->text) ? buffer->text : NULL);
	if (buffer->size > 0)
		write_element(tag, buffer->text, out);
	free(buffer->text);
}

static void write_gaps(const struct nd_report_channel *channel, FILE *out)
{
	ND_CLEANUP(nd_ranking_deinit) struct nd_ranking gaps = nd_largest_gaps(channel, MAX_GAPS);

	if (gaps.count == 0)
		return;
	fputs("<table><tr><th>CPU<th>Owner<th>Cause<th>Gap start<th>Gap length<th>Events lost<th>Packets lost\n",
	      out);
	for (ND_EACH(item, &gaps)) {
		fprintf(out, "<tr><td>%s</td>", nd_say_cpu(item->stream).text);
		write_element("td", item->stream->owner, out);
		write_element("td", nd_say_cause(item->gap->cause), out);
		write_element("td", nd_say_time(channel, item->gap->begin).text, out);
		write_element("td", nd_say_length(channel, item->gap).text, out);
		write_element("td", nd_say_events(nd_gap_total(item->gap)).text, out);
		write_element("td", nd_say_count(item->gap->count.packets).text, out);
	}
	fputs("</table>\n", out);
	if (gaps.left_out > 0)
		fprintf(out, "<p>Not listed: %s.</p>\n",
			nd_say_amount(gaps.left_out, "smaller gap").text);
}

static void write_channel(const struct nd_report *report, const struct nd_report_channel *channel,
			  FILE *out)
{
	struct text_buffer buffer;

	write_element("h2", nd_say_channel(channel).text, out);
	nd_channel_write_summary(channel, open_buffer(&buffer));
	write_buffer(&buffer, "pre", out);
	nd_channel_write_advice(channel, &report->reserve, open_buffer(&buffer));
	write_buffer(&buffer, "pre", out);
	nd_channel_write_chart(channel, MAX_ROWS / MIN(report->channels.count, MAX_CHANNELS), out);
	write_gaps(channel, out);
	nd_channel_write_cuts(channel, open_buffer(&buffer));
	write_buffer(&buffer, "pre", out);
	nd_channel_write_incidents(channel, open_buffer(&buffer));
	write_buffer(&buffer, "pre", out);
}

static int by_loss(const void *first, const void *second)
{
	const struct nd_report_channel *const *a = first, *const *b = second;

	return ND_COMPARE((*b)->cut_streams > 0, (*a)->cut_streams > 0) ?: nd_compare_losses((*a)->lost, (*b)->lost) ?: ND_COMPARE(*a, *b);
}

static void write_channels(const struct nd_report *report, FILE *out)
{
	ND_LIST(const struct nd_report_channel *) ranked = {0};

	for (ND_EACH(channel, &report->channels))
		*nd_list_add(&ranked) = channel;
	nd_list_sort(&ranked, by_loss);
	for (size_t i = 0; i < MIN(ranked.count, MAX_CHANNELS); i++)
		write_channel(report, ranked.items[i], out);
	if (ranked.count > MAX_CHANNELS)
		fprintf(out, "<p>Not shown: %s with less loss.</p>\n",
			nd_say_amount(ranked.count - MAX_CHANNELS, "channel").text);
	free(ranked.items);
}

void nd_report_write_html(const struct nd_report *report, FILE *out)
{
	struct text_buffer buffer;

	fputs(head, out);
	write_element("title", report->path, out);
	write_element("h1", report->path, out);
	nd_report_write_verdict(report, open_buffer(&buffer));
	write_buffer(&buffer, "p", out);
	if (report->warnings.count > 0) {
		fputs("<ul class=warning>", out);
		for (ND_EACH(warning, &report->warnings))
			write_element("li", *warning, out);
		fputs("</ul>\n", out);
	}
	write_channels(report, out);
	fputs("</html>\n", out);
}
