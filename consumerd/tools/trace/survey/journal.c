/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/journal.h"

#include "common/cleanup.h"
#include "common/json.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/survey/names.h"
#include "consumerd/tools/trace/survey/warnings.h"

#include <errno.h>
#include <inttypes.h>
#include <json.h>
#include <string.h>

#define VERSION 1
#define MAX_SUBBUF_SIZE (UINT64_C(1) << 40)
#define MAX_SUBBUF_COUNT (UINT64_C(1) << 20)

static uint64_t number(json_object *line, const char *key)
{
	return json_object_get_uint64(json_object_object_get(line, key));
}

static bool says(json_object *line, const char *key, const char *text)
{
	const char *value = json_object_get_string(json_object_object_get(line, key));

	return value && strcmp(value, text) == 0;
}

static enum nd_cause cause_of(json_object *line)
{
	enum nd_cause cause = 0;

	while (cause < ND_CAUSE_UNKNOWN && !says(line, "cause", nd_gap_cause_name(cause)))
		cause++;
	return cause;
}

/* ND_INCIDENT_COUNT if it is no incident. */
static enum nd_incident_kind incident_kind_of(json_object *line)
{
	enum nd_incident_kind kind = 0;

	while (kind < ND_INCIDENT_COUNT && !says(line, "type", nd_incident_name(kind)))
		kind++;
	return kind;
}

static int read_heading(struct nd_report_stream *stream, json_object *line, struct nd_error *err)
{
	uint64_t version = number(line, "numadrain_journal");

	if (number(line, "numadrain_ended") > 0)
		return 0;
	if (version > VERSION)
		return nd_reject(err, -EPROTONOSUPPORT,
				 "this journal is of version %" PRIu64
				 ", and needs a later numadrain",
				 version);
	if (version != VERSION || number(line, "subbuf_size") > MAX_SUBBUF_SIZE ||
	    number(line, "num_subbuf") > MAX_SUBBUF_COUNT)
		return nd_reject(err, -EBADMSG, "line 1 is damaged");
	if (!json_object_object_get(line, "subbuf_size")) /* `recover` knows no sizes */
		return 0;
	stream->has_journal = true;
	stream->node = json_object_get_int(json_object_object_get(line, "node"));
	stream->subbuf_size = number(line, "subbuf_size");
	stream->subbuf_count = number(line, "num_subbuf");
	stream->reserve = number(line, "reserve_bytes");
	return 0;
}

static void read_entry(struct nd_report_stream *stream, const struct nd_trace_metadata *metadata,
		       json_object *line)
{
	uint64_t begin = nd_trace_time(metadata, number(line, "begin"));
	uint64_t end = json_object_object_get(line, "end")
			       ? MAX(begin, nd_trace_time(metadata, number(line, "end")))
			       : ND_OPEN_END;
	struct nd_loss_count count = {number(line, "events"), number(line, "packets")};
	enum nd_incident_kind kind = incident_kind_of(line);

	if (says(line, "type", "loss"))
		*nd_list_add(&stream->gaps) = (struct nd_loss){
			.cause = cause_of(line),
			.begin = begin,
			.end = end,
			.count = count,
			.decoded = {MIN(number(line, "decoded_packets"), count.packets),
				    number(line, "decoded_events")},
		};
	else if (says(line, "type", "delay") && end != ND_OPEN_END)
		*nd_list_add(&stream->delays) = (struct nd_report_delay){
			begin, end, number(line, "longest_ns"), number(line, "peak_backlog_bytes")};
	else if (kind < ND_INCIDENT_COUNT && end != ND_OPEN_END)
		*nd_list_add(&stream->incidents) = (struct nd_incident){
			.kind = kind,
			.begin = begin,
			.end = end,
			.packet = number(line, "packet"),
			.kept_bytes = number(line, "kept_bytes"),
			.aside_bytes = number(line, "aside_bytes"),
		};
}

/* Returns 1, or 0 if its writer did not finish it. Reads on after a damaged entry. */
static int read_lines(struct nd_report_stream *stream, const struct nd_report_folder *folder,
		      const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_input_closep) FILE *input = nd_input_open(path, NULL, err);
	ND_CLEANUP(nd_freep) char *text = NULL;
	size_t room = 0, line_number = 0, first_damaged = 0;
	bool finished = false;

	if (!input)
		return err->code;
	for (ssize_t length; (length = getline(&text, &room, input)) > 0;) {
		ND_CLEANUP(nd_json_putp) json_object *line = json_tokener_parse(text);

		finished = line || text[length - 1] == '\n';
		if (!finished)
			break;
		if (++line_number == 1 && read_heading(stream, line, err) < 0)
			return err->code;
		if (json_object_is_type(line, json_type_object))
			read_entry(stream, &folder->metadata, line);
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
