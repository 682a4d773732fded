/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/report.h"

#include "common/units.h"
#include "consumerd/tools/report/words.h"

#include <inttypes.h>

enum {
	MAX_ROWS = 16
};

static int by_time(const void *first, const void *second)
{
	const struct nd_incident *a = first, *b = second;

	return ND_COMPARE(a->end, b->end) ?: ND_COMPARE(a->packet, b->packet) ?:
	       ND_COMPARE(a->kind, b->kind);
}

void nd_stream_order_incidents(struct nd_report_stream *stream)
{
	struct nd_incident *items = stream->incidents.items;
	size_t kept = 0;

	nd_list_sort(&stream->incidents, by_time);
	for (ND_EACH(incident, &stream->incidents))
		if (kept == 0 || by_time(&items[kept - 1], incident) != 0)
			items[kept++] = *incident;
	stream->incidents.count = kept;
}

bool nd_channel_has_incidents(const struct nd_report_channel *channel)
{
	for (ND_EACH(stream, &channel->streams))
		if (stream->incidents.count > 0)
			return true;
	return false;
}

void nd_channel_write_incident_totals(const struct nd_report_channel *channel, FILE *out)
{
	static const char *const nouns[ND_INCIDENT_COUNT] = {
		[ND_INCIDENT_STALL] = "stall",
		[ND_INCIDENT_RESUMPTION] = "resumption",
		[ND_INCIDENT_SALVAGE] = "salvaged packet",
		[ND_INCIDENT_REPAIR] = "repair",
		[ND_INCIDENT_LATE_COMMIT] = "late commit",
	};
	bool begun = false;

	for (enum nd_incident_kind kind = 0; kind < ND_INCIDENT_COUNT; kind++) {
		if (channel->incidents[kind] == 0)
			continue;
		fprintf(out, "%s%s", begun ? ", " : "  Writers  ",
			nd_say_amount(channel->incidents[kind], nouns[kind]).text);
		begun = true;
	}
	if (begun)
		fputc('\n', out);
}

static void write_row(const struct nd_report_channel *channel, uint32_t cpu,
		      const struct nd_incident *incident, FILE *out)
{
	static const char *const words[ND_INCIDENT_COUNT] = {
		[ND_INCIDENT_STALL] = "stalled: a writer stopped or died inside an event",
		[ND_INCIDENT_RESUMPTION] = "its writer finished after all",
		[ND_INCIDENT_REPAIR] = "repaired",
		[ND_INCIDENT_LATE_COMMIT] = "late commit: events near it may be torn",
	};

	fprintf(out, "  %4" PRIu32 " %14" PRIu64 "  %-28s ", cpu, incident->packet,
		nd_say_time(channel, incident->end).text);
	if (incident->kind != ND_INCIDENT_SALVAGE)
		fprintf(out, "%s\n", words[incident->kind]);
	else if (incident->kept_bytes > 0)
		fprintf(out, "salvaged, with %s of events\n",
			nd_size_format(incident->kept_bytes).text);
	else
		fprintf(out, "stored empty, with %s aside\n",
			nd_size_format(incident->aside_bytes).text);
}

void nd_channel_write_incidents(const struct nd_report_channel *channel, FILE *out)
{
	uint64_t count = 0;

	for (ND_EACH(stream, &channel->streams)) {
		for (ND_EACH(incident, &stream->incidents)) {
			if (count == 0)
				fprintf(out, "  %4s %14s  %-28s %s\n", "CPU", "Packet", "Time",
					"Incident");
			if (++count <= MAX_ROWS)
				write_row(channel, stream->cpu, incident, out);
		}
	}
	if (count > MAX_ROWS)
		fprintf(out, "  and %s more; --json lists all\n",
			nd_say_count(count - MAX_ROWS).text);
}
