/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/units.h"
#include "consumerd/tools/report/output.h"
#include "consumerd/tools/report/pace.h"
#include "consumerd/tools/report/ranking.h"
#include "consumerd/tools/report/report.h"
#include "consumerd/tools/report/words.h"

#include <inttypes.h>

enum {
	MAX_STREAMS = 16,
	MAX_GAPS = 16,
};

/* Says "nothing" only if the streams' endings prove it. */
static struct nd_phrase say_total(struct nd_loss_total lost, enum nd_ended ended)
{
	if (!nd_has_loss(lost) && (ended == ND_ENDED_UNKNOWN || ended == ND_ENDED_NOT_YET))
		return (struct nd_phrase){"none recorded"};
	return nd_say_loss(lost, ended == ND_ENDED_CUT);
}

static void write_ending(const struct nd_report_channel *channel, FILE *out)
{
	if (channel->ended == ND_ENDED_CUT)
		fprintf(out, "  Cut      %s, from %s\n",
			nd_say_amount(channel->cut_streams, "stream").text,
			nd_say_cut_time(channel, channel->cut_since).text);
	else if (channel->ended == ND_ENDED_NOT_YET)
		fputs("  State    still being written\n", out);
}

void nd_channel_write_summary(const struct nd_report_channel *channel, FILE *out)
{
	fprintf(out, "  Stored   %s\n", nd_say_extent(channel).text);
	if (nd_has_seconds(channel))
		fprintf(out, "  Burst    %s within %s on one CPU\n",
			nd_size_format(channel->burst).text, nd_say_duration(ND_BURST_WINDOW).text);
	if (channel->longest_delay > 0)
		fprintf(out, "  Delays   up to %s, with up to %s waiting on one CPU\n",
			nd_say_duration(channel->longest_delay).text,
			nd_size_format(channel->peak_backlog).text);
	fprintf(out, "  Lost     %s\n", say_total(channel->lost, channel->ended).text);
	for (enum nd_cause cause = 0; cause <= ND_CAUSE_UNKNOWN; cause++)
		if (nd_has_loss(channel->lost_by_cause[cause]))
			fprintf(out, "  Cause    %s%s: %s\n", nd_say_cause(cause),
				cause == ND_CAUSE_UNKNOWN ? " (not recorded)" : "",
				nd_say_loss(channel->lost_by_cause[cause], false).text);
	write_ending(channel, out);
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
		fprintf(out, "  %4s %14s %13s %11s  %s\n", nd_say_cpu(item->stream).text,
			nd_say_events(item->stream->lost).text,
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
		fprintf(out, "  %4s %14s %13s %11s  %-28s %s\n", nd_say_cpu(item->stream).text,
			nd_say_events(nd_gap_total(item->gap)).text,
			nd_say_count(item->gap->count.packets).text,
			nd_say_length(channel, item->gap).text,
			nd_say_time(channel, item->gap->begin).text,
			nd_say_cause(item->gap->cause));
	write_rest(&gaps, out);
}

void nd_channel_write_cuts(const struct nd_report_channel *channel, FILE *out)
{
	ND_CLEANUP(nd_ranking_deinit) struct nd_ranking cut = nd_cut_streams(channel, MAX_STREAMS);

	if (cut.count > 0)
		fprintf(out, "  %4s  %-28s %s\n", "CPU", "Cut from", "Because");
	for (ND_EACH(item, &cut))
		fprintf(out, "  %4s  %-28s %s\n", nd_say_cpu(item->stream).text,
			nd_say_cut_time(channel, item->stream->cut_since).text,
			item->stream->cut_why);
	if (cut.left_out > 0)
		fprintf(out, "  and %s more; --json lists all\n", nd_say_count(cut.left_out).text);
}

static void write_total(const struct nd_report *report, FILE *out)
{
	bool proven = report->ended == ND_ENDED_IN_ORDER && !report->incomplete;

	fprintf(out, "In all, %s stored %s", nd_say_amount(report->channels.count, "channel").text,
		nd_size_format(report->bytes).text);
	if (nd_has_loss(report->lost) || proven || report->ended == ND_ENDED_CUT)
		fprintf(out, " and lost %s",
			nd_say_loss(report->lost, report->ended == ND_ENDED_CUT).text);
	else
		fputs(", and no loss is recorded", out);
	fprintf(out, "%s.\n", report->incomplete ? ", as far as the trace could be read" : "");
}

static void write_how_it_ended(const struct nd_report *report, FILE *out)
{
	const struct nd_report_channel *first = nd_report_first_cut(report);

	if (report->ended == ND_ENDED_CUT)
		fprintf(out,
			"The trace is cut from %s: later events may be missing uncounted, so read each loss as \"at least\".\n",
			nd_say_cut_time(first, first ? first->cut_since : 0).text);
	else if (report->ended == ND_ENDED_NOT_YET)
		fputs("The trace is still being written, so these are the figures so far.\n", out);
	else if (report->ended == ND_ENDED_UNKNOWN)
		fputs("The trace does not say how its streams ended, so a loss at the very end would not show.\n",
		      out);
}

void nd_report_write_verdict(const struct nd_report *report, FILE *out)
{
	const struct nd_reserve_advice *reserve = &report->reserve;

	write_total(report, out);
	write_how_it_ended(report, out);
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
		if (nd_has_loss(channel->lost)) {
			write_streams(channel, out);
			write_gaps(channel, out);
			fputc('\n', out);
			nd_channel_write_advice(channel, &report->reserve, out);
		}
		if (channel->ended == ND_ENDED_CUT) {
			fputc('\n', out);
			nd_channel_write_cuts(channel, out);
		}
		if (nd_channel_has_incidents(channel)) {
			fputc('\n', out);
			nd_channel_write_incidents(channel, out);
		}
		fputc('\n', out);
	}
	nd_report_write_verdict(report, out);
}
