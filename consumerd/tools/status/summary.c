/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/status/print.h"

#include "common/clock.h"
#include "common/macros.h"
#include "common/units.h"
#include "consumerd/tools/status/sample.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

enum {
	REFUSAL_ROWS = 3
};

static void print_sink_trouble(FILE *out, json_object *sink)
{
	const char *state = nd_sample_text(sink, "state");

	if (strcmp(state, "ok") == 0)
		return;
	fputs("Disk ", out);
	nd_sample_print(out, nd_sample_text(sink, "path"));
	fprintf(out, " of node %" PRIu64 " is ", nd_sample_number(sink, "node"));
	nd_sample_print(out, state);
	fputs(": ", out);
	if (strcmp(state, "stalled") == 0)
		fprintf(out, "an operation has been waiting for %.1f s",
			nd_sample_seconds(sink, "busy_ns"));
	else
		nd_sample_print(out, nd_sample_text(sink, "error"));
	fputs(".\n", out);
}

static void print_stall(FILE *out, json_object *stream)
{
	json_object *stall = json_object_object_get(stream, "stall");
	const char *state = nd_sample_text(stall, "state"),
		   *reason = nd_sample_text(stall, "reason");

	if (!*state)
		return;
	fputs("The ring of ", out);
	nd_sample_print(out, nd_sample_text(stream, "name"));
	fprintf(out, " has been stalled for %.1f s: ", nd_sample_seconds(stall, "duration_ns"));
	if (strcmp(state, "left") == 0)
		fputs("its writer has gone, and killed_writers is report", out);
	else if (strcmp(state, "repairing") == 0)
		fputs("it is being repaired", out);
	else
		nd_sample_print(out, *reason ? reason : "a writer may still be in it");
	fputs(".\n", out);
}

static void print_refusals(FILE *out, json_object *sample)
{
	size_t count = nd_sample_count(sample, "refusals"), shown = MIN(count, REFUSAL_ROWS);
	uint64_t refused = nd_sample_number(sample, "refused");

	for (size_t i = count - shown; i < count; i++) {
		json_object *refusal = nd_sample_item(sample, "refusals", i);
		time_t time = (time_t)nd_sample_number(refusal, "time");

		fprintf(out, "Refused at %s: ", nd_date_format(time).text);
		nd_sample_print(out, nd_sample_text(refusal, "text"));
		fputc('\n', out);
	}
	if (refused > shown)
		fprintf(out, "Earlier refusals: %" PRIu64 ".\n", refused - shown);
}

static void print_backlog(FILE *out, json_object *sample)
{
	uint64_t memory = 0, spooled = 0, limit = 0;
	json_object *link;

	nd_sample_for_each(link, sample, "links") {
		memory += nd_sample_number(link, "memory_bytes");
		spooled += nd_sample_number(link, "spool_bytes");
		limit = nd_sample_number(link, "spool_limit_bytes");
		if (!*nd_sample_text(link, "error"))
			continue;
		fprintf(out, "Node %" PRIu64 " has trouble with ", nd_sample_number(link, "node"));
		nd_sample_print(out, nd_sample_text(link, "peer"));
		fputs(": ", out);
		nd_sample_print(out, nd_sample_text(link, "error"));
		fputc('\n', out);
	}
	if (nd_sample_count(sample, "links") == 0)
		return;
	fprintf(out, "Backlog: %s in memory, ", nd_size_format(memory).text);
	if (limit > 0)
		fprintf(out, "%s in the spool of %s.\n", nd_size_format(spooled).text,
			nd_size_format(limit).text);
	else
		fputs("and no spool.\n", out);
}

static void print_fleet_trouble(FILE *out, json_object *sample)
{
	size_t gone = 0, waiting = 0, expiring = 0;
	json_object *host;

	if (nd_sample_expires_soon(sample))
		fprintf(out, "Our certificate is valid only until %s.\n",
			nd_date_format((time_t)nd_sample_number(sample, "certificate_expires"))
				.text);
	nd_sample_for_each(host, sample, "hosts") {
		gone += !nd_sample_number(host, "connected");
		waiting += *nd_sample_text(host, "waits") != '\0';
		expiring += nd_sample_expires_soon(host);
	}
	if (gone + waiting + expiring > 0)
		fprintf(out,
			"Hosts: %zu; gone: %zu; with no room: %zu; with a certificate near its end: %zu.\n",
			nd_sample_count(sample, "hosts"), gone, waiting, expiring);
}

static void print_archive(FILE *out, json_object *archive)
{
	if (!archive)
		return;
	fprintf(out, "Archive: %" PRIu64 " uploaded (%s), %" PRIu64 " waiting",
		nd_sample_number(archive, "uploaded"),
		nd_size_format(nd_sample_number(archive, "uploaded_bytes")).text,
		nd_sample_number(archive, "waiting"));
	fputs(*nd_sample_text(archive, "error") ? ": " : ".", out);
	nd_sample_print(out, nd_sample_text(archive, "error"));
	fputc('\n', out);
}

static void print_flight(FILE *out, json_object *sample)
{
	static const char *const troubles[][2] = {{"waiting", "waiting"},
						  {"incomplete", "incomplete"},
						  {"refused", "refused by the quota"},
						  {"held_off", "held off"}};
	json_object *flight = json_object_object_get(sample, "flight_recorder"), *node;
	uint64_t bytes = 0, limit = 0, written = nd_sample_number(flight, "written");

	if (!flight)
		return;
	nd_sample_for_each(node, sample, "nodes") {
		bytes += nd_sample_number(node, "history_bytes");
		limit += nd_sample_number(node, "history_limit_bytes");
	}
	fprintf(out,
		"Flight recorder: %s of history, with room for %s; %" PRIu64 " snapshot%s written",
		nd_size_format(bytes).text, nd_size_format(limit).text, written,
		written == 1 ? "" : "s");
	for (size_t i = 0; i < ND_ARRAY_SIZE(troubles); i++)
		if (nd_sample_number(flight, troubles[i][0]) > 0)
			fprintf(out, ", %" PRIu64 " %s", nd_sample_number(flight, troubles[i][0]),
				troubles[i][1]);
	fputs(".\n", out);
}

static uint64_t sum_over_nodes(json_object *sample, const char *key)
{
	json_object *node;
	uint64_t sum = 0;

	nd_sample_for_each(node, sample, "nodes")
		sum += nd_sample_number(node, key);
	return sum;
}

static bool was_switched_off(json_object *sample)
{
	json_object *node;

	nd_sample_for_each(node, sample, "nodes")
		if (json_object_object_get(json_object_object_get(node, "losses"), "switched_off"))
			return true;
	return false;
}

static void print_cuts(FILE *out, json_object *sample)
{
	uint64_t cuts = sum_over_nodes(sample, "cuts");

	if (nd_sample_number(sample, "earlier_run_cut"))
		fputs("The engine before this one ended while it was recording, so its traces are cut; "
		      "`numadrain report` says from when.\n",
		      out);
	if (nd_sample_number(sample, "orphaned_daemon"))
		fprintf(out,
			"Session daemon %" PRIu64
			" has not come back to this engine. Unless it has another, "
			"its events are lost uncounted until you restart it.\n",
			nd_sample_number(sample, "orphaned_daemon"));
	if (nd_sample_number(sample, "restarts") > 0)
		fprintf(out, "Restarts of the engine: %" PRIu64 ", with %.1f ms away in all.\n",
			nd_sample_number(sample, "restarts"),
			(double)nd_sample_number(sample, "away_ns") / ND_MILLISECOND);
	if (cuts > 0)
		fprintf(out,
			"Streams have been cut off while their tracer went on: %" PRIu64
			". Unless a sender "
			"has resumed them, `numadrain report` says from when.\n",
			cuts);
	if (was_switched_off(sample))
		fputs("Another program has switched ftrace off. Each CPU's gap counts as one packet.\n",
		      out);
}

void nd_status_print_verdict(FILE *out, json_object *sample, bool has_losses)
{
	uint64_t decoded = sum_over_nodes(sample, "decoded_packets");
	uint64_t events = sum_over_nodes(sample, "decoded_events");
	bool is_cut =
		sum_over_nodes(sample, "cuts") > 0 || nd_sample_number(sample, "earlier_run_cut");

	if (decoded > 0)
		fprintf(out, "%" PRIu64 " of the lost packets held %" PRIu64 " events.\n", decoded,
			events);
	events += sum_over_nodes(sample, "lost_events");
	if (!has_losses && !is_cut && nd_sample_number(sample, "restarts") > 0)
		fputs("\nThis engine has lost nothing; `numadrain report` covers the earlier ones too.\n",
		      out);
	else if (!has_losses && !is_cut)
		fputs("\nNothing has been lost.\n", out);
	else if ((is_cut || decoded < sum_over_nodes(sample, "lost_packets")) && events > 0)
		fprintf(out, "In all, at least %" PRIu64 " events are lost.\n", events);
	else if (is_cut || decoded < sum_over_nodes(sample, "lost_packets"))
		fprintf(out, "%sEvents may be missing, uncounted.\n", has_losses ? "" : "\n");
}

void nd_status_print_summary(FILE *out, json_object *sample)
{
	json_object *item;

	fprintf(out, "Process %" PRIu64 ", with rates over %.3g s.\n",
		nd_sample_number(sample, "pid"), nd_sample_seconds(sample, "interval_ns"));
	if (nd_sample_number(sample, "ring_claims") > 0)
		fprintf(out, "Claimed rings: %" PRIu64 " of %" PRIu64 " ready for a channel.\n",
			nd_sample_number(sample, "ring_claims_ready"),
			nd_sample_number(sample, "ring_claims"));
	print_cuts(out, sample);
	nd_sample_for_each(item, sample, "sinks")
		print_sink_trouble(out, item);
	nd_sample_for_each(item, sample, "streams")
		print_stall(out, item);
	nd_sample_for_each(item, sample, "nodes")
		if (nd_sample_number(item, "lost_events_per_second") > 0)
			fprintf(out, "Node %" PRIu64 " is losing %" PRIu64 " events a second.\n",
				nd_sample_number(item, "node"),
				nd_sample_number(item, "lost_events_per_second"));
	print_backlog(out, sample);
	print_fleet_trouble(out, sample);
	print_archive(out, json_object_object_get(sample, "archive"));
	print_flight(out, sample);
	print_refusals(out, sample);
}
