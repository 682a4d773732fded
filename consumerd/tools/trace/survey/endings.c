/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/endings.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/tools/trace/survey/names.h"
#include "consumerd/tools/trace/survey/recording.h"
#include "consumerd/tools/trace/survey/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* How far a file's time can lag: by a tick, or where it has been rounded to seconds. */
#define FINE_TIME_ERROR (100 * ND_MILLISECOND)
#define COARSE_TIME_ERROR (2 * ND_SECOND)

/* When a stream began, known only if its very first packet is in this folder. Dot-files older than
 * that are from another session. */
struct stream_start {
	uint64_t time;	    /* 0 if unknown */
	uint64_t clock_lag; /* of the file system, which may be another host's */
};

/* What one folder holds of one stream. */
struct part {
	struct nd_report_file *files; /* any for its dot-files, then the data in order */
	size_t file_count;

	uint64_t packets;
	struct nd_report_packet first, last;
	bool has_discards;
	struct stream_start start;

	struct nd_part_ending verdict;
	bool has_stale_ending;
};

static void note_packet(void *context, const struct nd_report_file *file,
			const struct nd_report_packet *packet)
{
	struct part *part = context;

	if (part->packets++ == 0)
		part->first = *packet;
	part->last = *packet;
	part->has_discards |= packet->discarded > 0;
}

static uint64_t modification_time(const struct stat *status)
{
	return (uint64_t)status->st_mtim.tv_sec * ND_SECOND + (uint64_t)status->st_mtim.tv_nsec;
}

static void read_packets(struct part *part)
{
	const struct nd_report_stream stream = {.files = part->files,
						.file_count = part->file_count};
	const struct nd_report_file *last = &part->files[part->file_count - 1];
	struct stat status;

	if (last->folder->metadata.ftrace) {
		part->packets = !last->is_sidecar;
		part->last.end = last->is_sidecar ? 0 : nd_recording_end(last);
		return;
	}
	nd_stream_walk(&stream, NULL, note_packet, part);
	if (part->packets == 0 || part->first.sequence > 0 || stat(last->path, &status) < 0)
		return;
	part->start.time = part->first.begin;
	part->start.clock_lag = part->last.end - MIN(part->last.end, modification_time(&status));
}

static bool predates_stream(const struct part *part, const char *suffix)
{
	ND_CLEANUP(nd_freep) char *path = nd_sidecar_path(part->files, suffix);
	struct stat status;

	if (lstat(path, &status) < 0)
		return false;

	uint64_t error = status.st_mtim.tv_nsec > 0 ? FINE_TIME_ERROR : COARSE_TIME_ERROR;
	return nd_sum(modification_time(&status), part->start.clock_lag + error) < part->start.time;
}

/* Marks the part as cut. Of several cuts, the earliest is kept. */
static void cut(struct part *part, uint64_t since, const char *why)
{
	if (part->verdict.ended == ND_ENDED_CUT && part->verdict.since <= since)
		return;
	part->verdict.ended = ND_ENDED_CUT;
	part->verdict.since = since;
	part->verdict.why = why;
}

static void apply_ending(struct part *part, const struct nd_ending *ending)
{
	const struct nd_report_folder *folder = part->files->folder;
	uint64_t recorded =
		ending->last_time ? nd_trace_time(&folder->metadata, ending->last_time) : 0;
	uint64_t found = part->last.end;

	/* A batch of ftrace's pages has no end time of its own to compare. */
	if (folder->metadata.ftrace && (part->packets > 0 || folder->unfinished))
		found = recorded;
	if (recorded < found || (recorded > found && predates_stream(part, ND_ENDING_SUFFIX))) {
		part->has_stale_ending = true;
		return;
	}
	part->verdict.has_ending = true;
	if (recorded > found && !folder->live)
		cut(part, found,
		    part->packets > 0 ? "its file is shorter than it was" : "its file is gone");
	else if (ending->cut)
		cut(part, part->last.end, "its last events were never stored");
}

static void read_ending(struct nd_report *report, struct part *part)
{
	const struct nd_report_file *file = part->files;
	ND_CLEANUP(nd_closep) int folder = open(file->folder->path, O_PATH | O_CLOEXEC);
	struct nd_ending ending;
	struct nd_error err;
	int r = folder < 0 ? -ENOENT : nd_ending_read(folder, basename(file->path), &ending, &err);

	if (r == 0)
		apply_ending(part, &ending);
	else if (r == -EBADMSG && !file->folder->live)
		cut(part, part->last.end, "the record of its end is damaged");
	else if (r != -ENOENT && r != -EBADMSG)
		nd_report_damage(report, file->folder->path, &err);
}

/* A session that loses anything replaces the journal, so it is stale as a whole or not at all. */
static bool is_stale(const struct part *part, const struct nd_report_stream *journal)
{
	uint64_t clock_zero = nd_trace_time(&part->files->folder->metadata, 0), latest = 0;
	bool claims_discards = false;

	if (part->files->folder->metadata.ftrace)
		return false;
	for (ND_EACH(gap, &journal->gaps)) {
		latest = MAX(latest, gap->end == ND_OPEN_END ? gap->begin : gap->end);
		claims_discards |= gap->count.events > 0 && gap->end <= part->last.end &&
				   gap->cause <= ND_CAUSE_RELAY_FAILED;
	}
	for (ND_EACH(delay, &journal->delays))
		latest = MAX(latest, delay->end);
	for (ND_EACH(incident, &journal->incidents))
		latest = MAX(latest, incident->end);
	if (latest > clock_zero && latest < part->start.time)
		return true;

	/* After a restart of the machine, its times can be anything. */
	return !part->verdict.has_ending && ((claims_discards && !part->has_discards) ||
					     predates_stream(part, ND_JOURNAL_SUFFIX));
}

static void apply_losses(struct part *part, const struct nd_report_stream *journal)
{
	uint64_t clock_zero = nd_trace_time(&part->files->folder->metadata, 0);

	for (ND_EACH(gap, &journal->gaps)) {
		uint64_t since = gap->begin > clock_zero ? gap->begin : part->first.begin;

		if (gap->cause == ND_CAUSE_CRASH)
			cut(part, since, "numadrain was killed, or the machine stopped");
		else if (gap->end == ND_OPEN_END && gap->cause == ND_CAUSE_SWITCHED_OFF)
			cut(part, since, "another program switched the recording off");
		else if (gap->end == ND_OPEN_END)
			cut(part, since, "a loss lasted until it ended");
	}
}

static void read_journals(struct part *part)
{
	ND_CLEANUP(nd_report_stream_deinit) struct nd_report_stream journal = {0};
	ND_CLEANUP(nd_report_stream_deinit) struct nd_report_stream valid = {0};

	nd_journals_read(NULL, &journal, part->files);
	part->verdict.has_stale_journal = is_stale(part, &journal);
	part->files->ending = part->verdict;
	nd_journals_read(NULL, &valid, part->files);
	apply_losses(part, &valid);
}

static bool has_mark(const struct part *part)
{
	ND_CLEANUP(nd_freep) char *path = nd_sidecar_path(part->files, ND_MARK_SUFFIX);

	return part->files->is_sidecar && access(path, F_OK) == 0 &&
	       !predates_stream(part, ND_MARK_SUFFIX);
}

static void conclude(struct part *part, bool siblings_have_endings)
{
	const struct nd_report_folder *folder = part->files->folder;

	if (part->verdict.ended == ND_ENDED_CUT)
		return;
	if (folder->live)
		part->verdict.ended = ND_ENDED_NOT_YET;
	else if (folder->unfinished)
		cut(part, 0, "its recording was never finished");
	else if (has_mark(part))
		cut(part, part->last.end, "numadrain never closed it");
	else if (part->verdict.has_ending)
		part->verdict.ended = ND_ENDED_IN_ORDER;
	else if (siblings_have_endings && (part->packets > 0 || !part->has_stale_ending))
		cut(part, part->last.end, "its end is not recorded, unlike the others'");
	else
		part->verdict.ended = ND_ENDED_UNKNOWN;
}

static int compare_parts(const struct nd_report_file *a, const struct nd_report_file *b)
{
	return strcmp(a->channel, b->channel) ?: ND_COMPARE(a->cpu, b->cpu);
}

static int by_part(const void *first, const void *second)
{
	const struct nd_report_file *a = first, *b = second;

	return compare_parts(a, b) ?: ND_COMPARE(b->is_sidecar, a->is_sidecar) ?:
	       ND_COMPARE(a->sequence, b->sequence);
}

/* A channel's rings are created together, so an empty stream takes a sibling's start. */
static void share_starts(struct part *parts, size_t count)
{
	for (struct part *empty = parts; empty < parts + count; empty++)
		for (size_t i = 0; i < count && empty->packets == 0 && !empty->start.time; i++)
			if (strcmp(parts[i].files->channel, empty->files->channel) == 0)
				empty->start = parts[i].start;
}

static enum nd_ended judge_folder(struct nd_report *report, struct nd_report_file *files,
				  size_t count)
{
	ND_LIST(struct part) parts = {0};
	enum nd_ended ended = ND_ENDED_IN_ORDER;
	bool any_stale = false, any_full = false, any_empty = false;

	qsort(files, count, sizeof(*files), by_part);
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || compare_parts(&files[i - 1], &files[i]) != 0)
			nd_list_add(&parts)->files = &files[i];
		parts.items[parts.count - 1].file_count++;
	}
	for (ND_EACH(part, &parts))
		read_packets(part);
	share_starts(parts.items, parts.count);
	for (ND_EACH(part, &parts)) {
		if (!part->files->is_sidecar)
			continue;
		read_ending(report, part);
		read_journals(part);
		any_stale |= part->has_stale_ending;
		*(part->packets > 0 ? &any_full : &any_empty) |= part->verdict.has_ending;
	}
	for (ND_EACH(part, &parts)) {
		/* An empty stream's ending fits any session. */
		conclude(part, any_full || (any_empty && !any_stale));
		ended = MAX(ended, part->verdict.ended);
	}

	/* If the folder changed while it was read, an inconsistency only means that it is live. */
	bool changed = ended != ND_ENDED_IN_ORDER &&
		       (ended == ND_ENDED_CUT ? nd_folder_changes_soon
					      : nd_folder_has_changed)(files->folder);
	for (ND_EACH(part, &parts)) {
		part->files->ending = part->verdict;
		if (changed)
			part->files->ending.ended = ND_ENDED_NOT_YET;
	}
	free(parts.items);
	return changed ? ND_ENDED_NOT_YET : ended;
}

static enum nd_ended judge_empty_folder(const struct nd_report_folder *folder)
{
	if (folder->repeated)
		return ND_ENDED_IN_ORDER;
	if (folder->live || nd_folder_has_changed(folder))
		return ND_ENDED_NOT_YET;
	return folder->unfinished ? ND_ENDED_CUT : ND_ENDED_UNKNOWN;
}

void nd_report_judge_endings(struct nd_report *report)
{
	size_t next = 0;

	/* The survey lists files folder by folder. */
	for (ND_EACH(folder, &report->folders)) {
		size_t first = next;

		while (next < report->files.count && report->files.items[next].folder == *folder)
			next++;

		enum nd_ended ended =
			next > first
				? judge_folder(report, report->files.items + first, next - first)
				: judge_empty_folder(*folder);
		report->ended = MAX(report->ended, ended);
	}
}

static void visit_cuts(const struct nd_report_file *file, nd_cut_visitor *visit, void *context)
{
	ND_CLEANUP(nd_report_stream_deinit) struct nd_report_stream journals = {0};
	struct nd_cut entry = {.channel = file->channel, .cpu = file->cpu};

	nd_journals_read(NULL, &journals, file);
	for (ND_EACH(gap, &journals.gaps)) {
		bool is_off = gap->cause == ND_CAUSE_SWITCHED_OFF;

		/* The pages themselves mark the other gaps. */
		if (!file->folder->metadata.ftrace || gap->end == ND_OPEN_END ||
		    (!is_off && gap->count.packets == 0))
			continue;
		entry.since = gap->begin;
		entry.until = gap->end;
		entry.why = is_off ? "another program switched the recording off"
			    : gap->cause == ND_CAUSE_RESTART ? "numadrain was restarted"
							     : "numadrain could not store them";
		visit(context, &entry);
	}
	entry.since = file->ending.since;
	entry.until = ND_OPEN_END;
	entry.why = file->ending.why;
	if (file->ending.ended == ND_ENDED_CUT)
		visit(context, &entry);
}

enum nd_ended nd_folder_ended(const char *path, nd_cut_visitor *visit, void *context)
{
	ND_CLEANUP(nd_report_deinit) struct nd_report report = {.depth = ND_REPORT_ENDINGS};
	struct nd_error ignored; /* whoever reads the events tells of it */

	if (nd_report_survey(&report, path, &ignored) < 0)
		return ND_ENDED_UNKNOWN;
	nd_report_judge_endings(&report);
	for (ND_EACH(file, &report.files))
		visit_cuts(file, visit, context);
	return report.ended;
}
