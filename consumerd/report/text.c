/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/units.h"
#include "consumerd/report/incidents.h"
#include "consumerd/report/output.h"
#include "consumerd/report/pace.h"
#include "consumerd/report/ranking.h"
#include "consumerd/report/words.h"

#include <inttypes.h>

enum {
	MAX_STREAMS = 16,
	MAX_GAPS = 16,
};

void nd_channel_write_summary(const struct nd_report_channel *channel, FILE *out)
{
	fprintf(out, "  Stored   %s\n", nd_say_extent(channel).text);
	fprintf(out, "  Burst    %s within %s on one CPU\n", nd_size_format(channel->burst).text,
		nd_say_duration(ND_BURST_WINDOW).text);
	if (channel->longest_delay > 0)
		fprintf(out, "  Delays   up to %s, with up to %s waiting on one CPU\n",
			nd_say_duration(channel->longest_delay).text,
			nd_size_format(channel->peak_backlog).text);
	fprintf(out, "  Lost     %s\n", nd_say_loss(channel->lost).text);
	for (enum nd_cause cause = 0; cause <= ND_CAUSE_UNKNOWN; cause++)
		if (nd_any_loss(channel->lost_by_cause[cause]))
			fprintf(out, "  Cause    %s%s: %s\n", nd_say_cause(cause),
				cause == ND_CAUSE_UNKNOWN ? " (not recorded)" : "",
				nd_say_loss(channel->lost_by_cause[cause]).text);
	nd_channel_write_incident_totals(channel, out);
	if (channel->outside.packets > 0)
		fprintf(out, "  Absent   %s from before or between these files\n",
			nd_say_amount(channel->outside.packets, "packet").text);
	if (channel->outside.events > 0)
		fprintf(out, "           %s lost at those times, and not counted here\n",
			nd_say_amount(channel->outside.events, "event").text);
}

static void write_rest(const struct nd_ranking *ranking, FILE *out)
{
	if (ranking->left_out > 0)
		fprintf(out, "  and %s smaller; --json lists all\n",
			nd_say_count(ranking->left_out).text);
}

static void write_streams(const struct nd_report_channel *channel, FILE *out)
{
	ND_CLEANUP(nd_ranking_deinit)
	struct nd_ranking streams = nd_lossiest_streams(channel, MAX_STREAMS);

	fprintf(out, "\n  %4s %14s %13s %11s  %s\n", "CPU", "Events lost", "Packets lost", "Stored",
		"Owner");
	for (ND_EACH(item, &streams))
		fprintf(out, "  %4" PRIu32 " %14s %13s %11s  %s\n", item->stream->cpu,
			nd_say_count(item->stream->lost.events).text,
			nd_say_count(item->stream->lost.packets).text,
			nd_size_format(item->stream->bytes).text,
			*item->stream->owner ? item->stream->owner : "-");
	write_rest(&streams, out);
}

static void write_gaps(const struct nd_report_channel *channel, FILE *out)
{
	ND_CLEANUP(nd_ranking_deinit) struct nd_ranking gaps = nd_largest_gaps(channel, MAX_GAPS);

	fprintf(out, "\n  %4s %14s %13s %11s  %-28s %s\n", "CPU", "Events lost", "Packets lost",
		"Gap length", "Gap start", "Cause");
	for (ND_EACH(item, &gaps))
		fprintf(out, "  %4" PRIu32 " %14s %13s %11s  %-28s %s\n", item->stream->cpu,
			nd_say_count(item->gap->count.events).text,
			nd_say_count(item->gap->count.packets).text, nd_say_length(item->gap).text,
			nd_say_time(channel, item->gap->begin).text,
			nd_say_cause(item->gap->cause));
	write_rest(&gaps, out);
}

void nd_report_write_verdict(const struct nd_report *report, FILE *out)
{
	const struct nd_reserve_advice *reserve = &report->reserve;

	fprintf(out, "In all, %s stored %s and lost %s%s.\n",
		nd_say_amount(report->channels.count, "channel").text,
		nd_size_format(report->bytes).text, nd_say_loss(report->lost).text,
		report->incomplete ? ", as far as the trace could be read" : "");
	if (reserve->recorded && reserve->advised > reserve->had)
		fprintf(out,
			"The reserve was %s for each node. With a margin, this load needs %s.\n",
			nd_size_format(reserve->had).text, nd_size_format(reserve->advised).text);
}

void nd_report_write_text(const struct nd_report *report, FILE *out)
{
	for (ND_EACH(channel, &report->channels)) {
		fprintf(out, "%s\n", nd_say_channel(channel).text);
		nd_channel_write_summary(channel, out);
		if (nd_any_loss(channel->lost)) {
			write_streams(channel, out);
			write_gaps(channel, out);
			fputc('\n', out);
			nd_channel_write_advice(channel, &report->reserve, out);
		}
		if (nd_channel_has_incidents(channel)) {
			fputc('\n', out);
			nd_channel_write_incidents(channel, out);
		}
		fputc('\n', out);
	}
	nd_report_write_verdict(report, out);
}
