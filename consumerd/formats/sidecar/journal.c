/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/sidecar/journal.h"

#include "common/cleanup.h"
#include "common/json.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

void nd_journal_print_heading(const struct nd_journal_heading *heading, FILE *out)
{
	fprintf(out, "{\"numadrain_journal\":%d,\"cpu\":%u", ND_JOURNAL_VERSION, heading->cpu);
	if (heading->has_sizes)
		fprintf(out,
			",\"subbuf_size\":%" PRIu64 ",\"num_subbuf\":%" PRIu64
			",\"node\":%d,\"reserve_bytes\":%" PRIu64,
			heading->packet_size, heading->packet_count, heading->node,
			heading->reserve_size);
	fputs("}\n", out);
}

void nd_journal_print_entry(const struct nd_journal_entry *entry, FILE *out)
{
	const struct nd_loss *loss = &entry->loss;

	if (entry->is_delay)
		fputs("{\"type\":\"delay\"", out);
	else
		fprintf(out, "{\"type\":\"loss\",\"cause\":\"%s\"", nd_gap_cause_name(loss->cause));

	fprintf(out, ",\"begin\":%" PRIu64, loss->begin);
	if (loss->end == ND_OPEN_END)
		fputs(",\"end\":null", out);
	else
		fprintf(out, ",\"end\":%" PRIu64, loss->end);

	if (entry->is_delay)
		fprintf(out, ",\"longest_ns\":%" PRIu64 ",\"peak_backlog_bytes\":%" PRIu64,
			entry->longest, entry->peak_backlog);
	else
		fprintf(out, ",\"events\":%" PRIu64 ",\"packets\":%" PRIu64, loss->count.events,
			loss->count.packets);
	if (loss->decoded.packets > 0)
		fprintf(out, ",\"decoded_packets\":%" PRIu64 ",\"decoded_events\":%" PRIu64,
			loss->decoded.packets, loss->decoded.events);
	fputs("}\n", out);
}

void nd_journal_print_incident(const struct nd_incident *incident, FILE *out)
{
	fprintf(out,
		"{\"type\":\"%s\",\"begin\":%" PRIu64 ",\"end\":%" PRIu64 ",\"packet\":%" PRIu64,
		nd_incident_name(incident->kind), incident->begin, incident->end, incident->packet);
	if (incident->kind == ND_INCIDENT_SALVAGE)
		fprintf(out, ",\"kept_bytes\":%" PRIu64 ",\"aside_bytes\":%" PRIu64,
			incident->kept_bytes, incident->aside_bytes);
	fputs("}\n", out);
}

static uint64_t number(json_object *line, const char *key)
{
	return json_object_get_uint64(json_object_object_get(line, key));
}

static bool has_string(json_object *line, const char *key, const char *text)
{
	const char *value = json_object_get_string(json_object_object_get(line, key));

	return value && strcmp(value, text) == 0;
}

static enum nd_cause cause_of(json_object *line)
{
	enum nd_cause cause = 0;

	while (cause < ND_CAUSE_UNKNOWN && !has_string(line, "cause", nd_gap_cause_name(cause)))
		cause++;
	return cause;
}

/* ND_INCIDENT_COUNT if it is no incident. */
static enum nd_incident_kind incident_kind_of(json_object *line)
{
	enum nd_incident_kind kind = 0;

	while (kind < ND_INCIDENT_COUNT && !has_string(line, "type", nd_incident_name(kind)))
		kind++;
	return kind;
}

struct nd_journal_line nd_journal_parse_line(const char *text)
{
	ND_CLEANUP(nd_json_putp) json_object *line = json_tokener_parse(text);
	struct nd_journal_line parsed = {ND_LINE_UNKNOWN,
					 .version = number(line, "numadrain_journal")};
	enum nd_incident_kind incident = incident_kind_of(line);
	uint64_t begin = number(line, "begin");
	uint64_t end = json_object_object_get(line, "end") ? number(line, "end") : ND_OPEN_END;

	if (!json_object_is_type(line, json_type_object)) {
		parsed.kind = ND_LINE_DAMAGED;
	} else if (number(line, "numadrain_ended") > 0) {
		parsed.kind = ND_LINE_ENDING;
	} else if (parsed.version > 0) {
		parsed.kind = ND_LINE_HEADING;
		parsed.heading = (struct nd_journal_heading){
			.cpu = (unsigned)number(line, "cpu"),
			.has_sizes = json_object_object_get(line, "subbuf_size"),
			.node = json_object_get_int(json_object_object_get(line, "node")),
			.packet_size = number(line, "subbuf_size"),
			.packet_count = number(line, "num_subbuf"),
			.reserve_size = number(line, "reserve_bytes"),
		};
	} else if (has_string(line, "type", "loss") || has_string(line, "type", "delay")) {
		const struct nd_loss_count count = {number(line, "events"),
						    number(line, "packets")};
		const struct nd_decoded_count decoded = {
			MIN(number(line, "decoded_packets"), count.packets),
			number(line, "decoded_events")};

		parsed.kind = ND_LINE_ENTRY;
		parsed.entry = (struct nd_journal_entry){
			.is_delay = has_string(line, "type", "delay"),
			.loss = {cause_of(line), begin, end, count, decoded},
			.longest = number(line, "longest_ns"),
			.peak_backlog = number(line, "peak_backlog_bytes"),
		};
	} else if (incident < ND_INCIDENT_COUNT) {
		parsed.kind = ND_LINE_INCIDENT;
		parsed.incident = (struct nd_incident){
			.kind = incident,
			.begin = begin,
			.end = end,
			.packet = number(line, "packet"),
			.kept_bytes = number(line, "kept_bytes"),
			.aside_bytes = number(line, "aside_bytes"),
		};
	}
	return parsed;
}
