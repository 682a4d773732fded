/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/supervise.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/tools/report/report.h"
#include "consumerd/tools/report/words.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* What the folder holds of user space. The recorder counts ftrace's. */
struct contents {
	uint64_t bytes;
	struct nd_loss_total lost;
	bool has_streams, has_events;
	bool overflowed; /* events were lost to a full ring or reserve */
};

static struct contents user_space_of(const struct nd_report *report)
{
	struct contents contents = {0};

	for (ND_EACH(channel, &report->channels)) {
		if (channel->metadata->ftrace)
			continue;
		contents.bytes += channel->bytes;
		contents.has_streams = true;
		nd_add_total(&contents.lost, channel->lost);
		contents.overflowed |= channel->lost_by_cause[ND_CAUSE_RING_FULL].events > 0 ||
				       channel->lost_by_cause[ND_CAUSE_RESERVE_FULL].events > 0;
		for (ND_EACH(stream, &channel->streams))
			contents.has_events |= stream->onset.sample.file != NULL;
	}
	return contents;
}

/* Only LTTng knows of events discarded after the last stored packet. Its count includes the decoded
 * events of lost packets. */
static struct nd_loss_total all_losses(struct nd_loss_total lost, const struct nd_outcome *outcome)
{
	const struct nd_tally *ftrace = &outcome->recorder.ftrace;

	lost.events = MAX(lost.events,
			  outcome->lost_events - MIN(outcome->lost_events, lost.decoded.events));
	for (enum nd_cause cause = 0; cause < ND_CAUSE_COUNT; cause++)
		nd_add_total(&lost, (struct nd_loss_total){ftrace->lost[cause].events,
							   ftrace->lost[cause].packets,
							   ftrace->decoded[cause], 0});
	lost.uncounted_gaps += ftrace->uncounted_gaps;
	return lost;
}

static struct nd_phrase format_losses(struct nd_loss_total lost, bool more)
{
	uint64_t events = nd_sum(lost.events, lost.decoded.events);
	struct nd_phrase phrase = {"losses unknown"};

	more |= nd_is_lower_bound(lost);
	if (events > 0 || !more)
		snprintf(phrase.text, sizeof(phrase.text), "%s%" PRIu64 " event%s lost",
			 more ? "at least " : "", events, events == 1 ? "" : "s");
	return phrase;
}

static bool may_lack_more(const struct nd_outcome *outcome)
{
	return outcome->failed || *outcome->sudo.name;
}

static void print_ftrace_advice(const struct nd_record_options *options,
				const struct nd_tally *ftrace)
{
	if (ftrace->uncounted_gaps > 0)
		nd_log_warning(
			"kernel events are missing, uncounted, as the recording was switched "
			"off or overrun; `numadrain report` says when");
	if (ftrace->lost[ND_CAUSE_RING_FULL].events || ftrace->lost[ND_CAUSE_RESERVE_FULL].events)
		nd_log_warning("kernel events did not fit each CPU's buffer of %s; raise --buffer",
			       nd_size_format(options->ftrace.buffer).text);
	else if (!ftrace->stored_bytes && !ftrace->uncounted_gaps)
		nd_log_warning(
			"no kernel event was recorded: none happened, or none passed its filter");
}

static void print_advice(const struct nd_record_options *options, const struct contents *contents,
			 const struct nd_outcome *outcome)
{
	const char *kind = *options->ftrace.events ? "user-space event" : "event";

	if (*options->ftrace.events)
		print_ftrace_advice(options, &outcome->recorder.ftrace);
	if (!options->has_user_space || (*outcome->sudo.name && !contents->has_streams))
		return;
	if (contents->overflowed)
		nd_log_warning("events did not fit each CPU's %" PRIu64
			       " sub-buffers of %s; raise --subbuf-size or --num-subbuf",
			       options->rings.subbuf_count,
			       nd_size_format(options->rings.subbuf_size).text);
	else if (!contents->has_streams && !options->command)
		nd_log_warning(
			"no %s was recorded: no program that uses LTTng-UST was found; -k records the kernel's",
			kind);
	else if (!contents->has_streams)
		nd_log_warning("no %s was recorded: '%s' ran no program that uses LTTng-UST", kind,
			       options->command[0]);
	else if (!contents->has_events)
		nd_log_warning("no %s was recorded: none matched; patterns look like 'provider:*'",
			       kind);
}

static bool holds_links(const struct nd_report *report)
{
	struct stat status;

	for (ND_EACH(file, &report->files))
		if (lstat(file->path, &status) == 0 && S_ISLNK(status.st_mode))
			return true;
	return false;
}

static void print_location(const struct nd_record_output *output, const struct nd_report *report)
{
	if (report->files.count > 0)
		nd_log_info("trace in %s", output->path);
	if (holds_links(report))
		nd_log_info(
			"that folder holds links to `disks`: `numadrain gather DIR` moves the files "
			"in, and `numadrain gather --to OUT DIR` makes a copy to send");
}

static int check_whole(const struct nd_report *report, struct nd_error *err)
{
	const struct nd_report_channel *cut = nd_report_first_cut(report);

	if (report->ended == ND_ENDED_CUT)
		return nd_reject(err, -EIO, "it is cut from %s",
				 nd_say_cut_time(cut, cut ? cut->cut_since : 0).text);
	if (report->incomplete)
		return nd_reject(err, -EIO, "not all of it can be read");
	for (ND_EACH(channel, &report->channels))
		if (channel->lost_by_cause[ND_CAUSE_DISK_FULL].packets > 0 ||
		    channel->lost_by_cause[ND_CAUSE_IO_ERROR].packets > 0)
			return nd_reject(err, -EIO, "some packets could not be written");
	return 0;
}

static int print_totals(const struct nd_record_options *options,
			const struct nd_record_output *output, const struct nd_outcome *outcome,
			struct nd_error *err)
{
	ND_CLEANUP(nd_report_deinit) struct nd_report report;

	nd_report_count(&report, output->path);

	const struct contents contents = user_space_of(&report);
	uint64_t bytes = contents.bytes + outcome->recorder.ftrace.stored_bytes;
	double seconds = (double)outcome->nanoseconds / ND_SECOND;
	int r = check_whole(&report, err);

	if (r == 0 && !outcome->failed)
		print_advice(options, &contents, outcome);
	if (!options->command && contents.bytes > 0 && report.ended == ND_ENDED_UNKNOWN)
		nd_log_warning(
			"the session daemon's consumer is LTTng's own, so there was no reserve for a slow disk, no NUMA placement, and no record of why events were lost or how the trace ended; see numadrain's switching.md");
	print_location(output, &report);
	nd_log_info("recorded %s in %.2f s (%s/s), %s", nd_size_format(bytes).text, seconds,
		    nd_size_format((uint64_t)((double)bytes / seconds)).text,
		    format_losses(all_losses(contents.lost, outcome),
				  r < 0 || may_lack_more(outcome) ||
					  (report.bytes > 0 && report.ended != ND_ENDED_IN_ORDER))
			    .text);
	return r;
}

/* The trace is not here to be measured. */
static void print_relayed(const struct nd_record_output *output, const char *collector,
			  const struct nd_outcome *outcome)
{
	nd_log_info("trace for the collector at %s, as %s", collector, basename(output->path));
	nd_log_info("recorded for %.2f s, %s", (double)outcome->nanoseconds / ND_SECOND,
		    format_losses(all_losses((struct nd_loss_total){0}, outcome),
				  may_lack_more(outcome))
			    .text);
}

/* The recorder has already logged each snapshot. */
static void print_snapshots(const struct nd_record_output *output, const char *collector,
			    const struct nd_flight_status *flight)
{
	uint64_t count = flight->written + flight->incomplete;

	if (flight->firings == 0)
		nd_log_info("nothing fired, so there is no snapshot");
	if (count > 0)
		nd_log_info("%" PRIu64 " snapshot%s %s%s", count, count == 1 ? "" : "s",
			    *collector ? "for the collector at " : "in ",
			    *collector ? collector : output->path);
	if (flight->held_off > 0)
		nd_log_info("%" PRIu64 " more firing%s came within the hold-off", flight->held_off,
			    flight->held_off == 1 ? "" : "s");
}

int nd_record_summarize(const struct nd_record_options *options,
			const struct nd_record_output *output, const char *collector,
			const struct nd_outcome *outcome, struct nd_error *err)
{
	if (*outcome->sudo.name)
		nd_log_warning(
			"the command ran %s, whose children are recorded only if it passes on their environment; run `numadrain record` as root instead",
			outcome->sudo.name);
	if (nd_flight_is_on(&options->flight))
		print_snapshots(output, collector, &outcome->recorder.flight);
	else if (*collector)
		print_relayed(output, collector, outcome);
	else
		return print_totals(options, output, outcome, err);
	return 0;
}
