/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/survey.h"

#include "common/cleanup.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/survey/names.h"

#include <errno.h>
#include <inttypes.h>

#define MAX_SUBBUF_SIZE (UINT64_C(1) << 40)
#define MAX_SUBBUF_COUNT (UINT64_C(1) << 20)

static int read_heading(struct nd_report_stream *stream, const struct nd_journal_line *line,
			struct nd_error *err)
{
	const struct nd_journal_heading *heading = &line->heading;

	if (line->kind == ND_LINE_ENDING)
		return 0;
	if (line->version > ND_JOURNAL_VERSION)
		return nd_reject(err, -EPROTONOSUPPORT,
				 "this journal is of version %" PRIu64
				 ", and needs a later numadrain",
				 line->version);
	if (line->kind != ND_LINE_HEADING || heading->packet_size > MAX_SUBBUF_SIZE ||
	    heading->packet_count > MAX_SUBBUF_COUNT)
		return nd_reject(err, -EBADMSG, "line 1 is damaged");
	if (!heading->has_sizes)
		return 0;
	stream->has_journal = true;
	stream->node = heading->node;
	stream->subbuf_size = heading->packet_size;
	stream->subbuf_count = heading->packet_count;
	stream->reserve = heading->reserve_size;
	return 0;
}

/* Turns both into dates. False if the end is open. */
static bool date(const struct nd_trace_metadata *metadata, uint64_t *begin, uint64_t *end)
{
	*begin = nd_trace_time(metadata, *begin);
	if (*end == ND_OPEN_END)
		return false;
	*end = MAX(*begin, nd_trace_time(metadata, *end));
	return true;
}

static void add_line(struct nd_report_stream *stream, const struct nd_trace_metadata *metadata,
		     struct nd_journal_line line)
{
	struct nd_loss *loss = &line.entry.loss;

	if (line.kind == ND_LINE_INCIDENT &&
	    date(metadata, &line.incident.begin, &line.incident.end))
		*nd_list_add(&stream->incidents) = line.incident;
	if (line.kind != ND_LINE_ENTRY)
		return;

	bool has_end = date(metadata, &loss->begin, &loss->end);
	if (!line.entry.is_delay)
		*nd_list_add(&stream->gaps) = *loss;
	else if (has_end)
		*nd_list_add(&stream->delays) = (struct nd_report_delay){
			loss->begin, loss->end, line.entry.longest, line.entry.peak_backlog};
}

/* Returns 1, or 0 if its writer did not finish it. Reads on after a damaged entry. */
static int read_lines(struct nd_report_stream *stream, const struct nd_report_folder *folder,
		      const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_input_closep) FILE *input = nd_input_open(path, NULL, err);
	ND_CLEANUP(nd_freep) char *text = NULL;
	size_t capacity = 0, line_number = 0, first_damaged = 0;
	bool finished = false;

	if (!input)
		return err->code;
	for (ssize_t length; (length = getline(&text, &capacity, input)) > 0;) {
		const struct nd_journal_line line = nd_journal_parse_line(text);

		finished = line.kind != ND_LINE_DAMAGED || text[length - 1] == '\n';
		if (!finished)
			break;
		if (++line_number == 1 && read_heading(stream, &line, err) < 0)
			return err->code;
		if (line.kind != ND_LINE_DAMAGED)
			add_line(stream, &folder->metadata, line);
		else if (first_damaged == 0)
			first_damaged = line_number;
	}
	if (ferror(input))
		return nd_fail(err, -errno, "reading it");
	if (first_damaged > 0)
		return nd_reject(err, -EBADMSG, "line %zu is damaged", first_damaged);
	return finished;
}

static void read_file(struct nd_report *report, struct nd_report_stream *stream,
		      const struct nd_report_file *file, const char *suffix)
{
	ND_CLEANUP(nd_freep) char *path = nd_sidecar_path(file, suffix);
	struct nd_error err;
	int r = read_lines(stream, file->folder, path, &err);

	if (!report || r == -ENOENT)
		return;
	if (r < 0)
		nd_report_damage(report, path, &err);
	else if (r == 0 && !file->folder->live)
		nd_report_warn(report, "%s: it is cut short, so a loss may lack its cause", path);
}

void nd_journals_read(struct nd_report *report, struct nd_report_stream *stream,
		      const struct nd_report_file *file)
{
	if (file->is_sidecar && !file->ending.has_stale_journal)
		read_file(report, stream, file, ND_JOURNAL_SUFFIX);
	if (file->ending.has_ending)
		read_file(report, stream, file, ND_ENDING_SUFFIX);
}
