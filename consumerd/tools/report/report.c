/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/report.h"

#include "consumerd/tools/report/words.h"
#include "consumerd/tools/trace/survey/endings.h"
#include "consumerd/tools/trace/survey/packets.h"
#include "consumerd/tools/trace/survey/survey.h"

#include <string.h>

static int compare_channels(const struct nd_report_file *a, const struct nd_report_file *b)
{
	const struct nd_trace_metadata *x = &a->folder->metadata, *y = &b->folder->metadata;

	return strcmp(x->host, y->host) ?: strcmp(x->created, y->created) ?:
	       strverscmp(x->session, y->session) ?: ND_COMPARE(x->kernel, y->kernel) ?:
	       ND_COMPARE(x->ftrace, y->ftrace) ?: ND_COMPARE(a->folder->foreign, b->folder->foreign) ?:
	       (a->folder->foreign ? strverscmp(a->folder->path, b->folder->path) : 0) ?:
	       (x->ftrace ? ND_COMPARE(x->frequency, y->frequency) : 0) ?:
	       strverscmp(a->channel, b->channel);
}

/* A trace keeps its UUID from chunk to chunk, and from snapshot to snapshot. */
static int compare_streams(const struct nd_report_file *a, const struct nd_report_file *b)
{
	const struct nd_trace_metadata *x = &a->folder->metadata, *y = &b->folder->metadata;

	return compare_channels(a, b) ?: ND_COMPARE(a->cpu, b->cpu) ?:
	       strverscmp(x->owner, y->owner) ?: strcmp(x->uuid, y->uuid) ?:
	       (*x->uuid || x->ftrace ? 0 : strcmp(a->folder->path, b->folder->path));
}

/* Names do not give the order, as a size-limited series wraps round. */
static int compare_files(const void *first, const void *second)
{
	const struct nd_report_file *a = first, *b = second;

	return compare_streams(a, b) ?: ND_COMPARE(b->is_sidecar, a->is_sidecar) ?:
	       ND_COMPARE(a->sequence, b->sequence) ?: strverscmp(a->path, b->path);
}

static void group_files(struct nd_report *report)
{
	struct nd_report_channel *channel = NULL;
	struct nd_report_stream *stream = NULL;

	nd_list_sort(&report->files, compare_files);
	for (ND_EACH(file, &report->files)) {
		if (!channel || compare_channels(file - 1, file) != 0) {
			channel = nd_list_add(&report->channels);
			channel->name = file->channel;
			channel->folder = file->folder;
			channel->metadata = &file->folder->metadata;
		}
		if (!stream || compare_streams(file - 1, file) != 0) {
			stream = nd_list_add(&channel->streams);
			stream->files = file;
			stream->cpu = file->cpu;
			stream->owner = file->folder->metadata.owner;
		}
		stream->per_channel |= !file->is_sidecar && nd_report_file_is_per_channel(file);
		stream->file_count++;
	}
}

static void add_stream(struct nd_report_channel *channel, const struct nd_report_stream *stream)
{
	if (stream->packets > 0 || stream->gaps.count > 0) {
		channel->begin = MIN(channel->begin, stream->begin);
		channel->end = MAX(channel->end, stream->end);
	}
	channel->packets += stream->packets;
	channel->bytes += stream->bytes;
	channel->burst = MAX(channel->burst, stream->burst);
	nd_add_total(&channel->lost, stream->lost);
	channel->ended = MAX(channel->ended, stream->ended);
	nd_add_loss(&channel->outside, stream->outside);
	for (ND_EACH(gap, &stream->gaps))
		nd_add_total(&channel->lost_by_cause[gap->cause], nd_gap_total(gap));
	for (ND_EACH(incident, &stream->incidents))
		channel->incidents[incident->kind]++;
	for (ND_EACH(delay, &stream->delays)) {
		channel->longest_delay = MAX(channel->longest_delay, delay->longest);
		channel->peak_backlog = MAX(channel->peak_backlog, delay->backlog);
	}
}

static void add_streams(struct nd_report *report, struct nd_report_channel *channel, bool with_data)
{
	for (ND_EACH(stream, &channel->streams)) {
		if (stream->files[stream->file_count - 1].is_sidecar == with_data)
			continue;
		nd_stream_account(report, stream, channel->begin);
		add_stream(channel, stream);
	}
}

/* A stream that has no time of its own is cut from the channel's beginning. */
static void date_cuts(struct nd_report_channel *channel)
{
	channel->cut_since = UINT64_MAX;
	for (ND_EACH(stream, &channel->streams)) {
		if (stream->ended != ND_ENDED_CUT)
			continue;
		stream->cut_since = stream->cut_since ?: stream->end ?: channel->begin;
		channel->cut_since = MIN(channel->cut_since, stream->cut_since);
		channel->cut_streams++;
	}
}

static int count(struct nd_report *report, const char *path, struct nd_error *err)
{
	if (nd_report_survey(report, path, err) < 0)
		return err->code;
	nd_report_judge_endings(report);
	group_files(report);
	for (ND_EACH(channel, &report->channels)) {
		channel->begin = UINT64_MAX;
		add_streams(report, channel, true);
		add_streams(report, channel, false);
		channel->begin = MIN(channel->begin, channel->end);
		date_cuts(channel);
		report->packets += channel->packets;
		report->bytes += channel->bytes;
		nd_add_total(&report->lost, channel->lost);
	}
	return 0;
}

void nd_report_count(struct nd_report *report, const char *path)
{
	struct nd_error ignored;

	*report = (struct nd_report){.depth = ND_REPORT_COUNTS};
	count(report, path, &ignored);
}

/* An ftrace recording belongs to no session, and may be of the same run as one. */
static void note_rivals(struct nd_report *report)
{
	const struct nd_trace_metadata *first = NULL;
	bool has_several = false;

	for (ND_EACH(channel, &report->channels)) {
		const struct nd_trace_metadata *own = channel->metadata;

		if (own->ftrace)
			continue;
		first = first ?: own;
		has_several |= strcmp(own->session, first->session) != 0 ||
			       strcmp(own->created, first->created) != 0 ||
			       strcmp(own->host, first->host) != 0;
	}
	for (ND_EACH(channel, &report->channels))
		channel->has_rival = has_several;
}

int nd_report_init(struct nd_report *report, const char *path, uint64_t subbuf_count,
		   struct nd_error *err)
{
	*report = (struct nd_report){.path = nd_readable(path)};
	if (count(report, path, err) < 0)
		return err->code;
	note_rivals(report);
	nd_report_measure_events(report);
	nd_report_advise(report, subbuf_count);
	return 0;
}

const struct nd_report_channel *nd_report_first_cut(const struct nd_report *report)
{
	const struct nd_report_channel *first = NULL;

	for (ND_EACH(channel, &report->channels))
		if (channel->ended == ND_ENDED_CUT &&
		    (!first || channel->cut_since < first->cut_since))
			first = channel;
	return first;
}
