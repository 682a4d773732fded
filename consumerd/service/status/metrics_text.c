/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/status/formats.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The sinks as they are labelled. Each `path` is a label's value, and belongs to this list. */
struct sink_list {
	struct nd_sink_status *items;
	size_t count;
};

static void sink_list_deinit(struct sink_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i].path);
	free(list->items);
}

static struct nd_sink_status *find_sink(struct sink_list *list, int node, const char *label)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].node == node && strcmp(list->items[i].path, label) == 0)
			return &list->items[i];
	return NULL;
}

static struct nd_sink_status *find_or_add_sink(struct sink_list *list, int node, const char *label)
{
	struct nd_sink_status *found = find_sink(list, node, label);
	size_t on_node = 0;

	for (size_t i = 0; i < list->count; i++)
		on_node += list->items[i].node == node;
	if (!found && on_node >= ND_MAX_SINK_LABELS) {
		label = "other";
		found = find_sink(list, node, label);
	}
	if (found)
		return found;

	struct nd_sink_status *added = &list->items[list->count++];
	*added = (struct nd_sink_status){.node = node, .path = strdup(label)};
	return added->path ? added : NULL;
}

/* Two file systems may have had one mount point, and a series must not appear twice. */
static bool sink_list_init(struct sink_list *list, const struct nd_status *status)
{
	list->items = calloc(status->sink_count + 1, sizeof(*list->items));
	if (!list->items)
		return false;
	for (size_t i = 0; i < status->sink_count; i++) {
		const struct nd_sink_status *sink = &status->sinks[i];
		ND_CLEANUP(nd_freep) char *label = nd_printable(sink->path);
		struct nd_sink_status *sum =
			label ? find_or_add_sink(list, sink->node, label) : NULL;

		if (!sum)
			return false;
		sum->stored_bytes += sink->stored_bytes;
		sum->failed_writes += sink->failed_writes;
		sum->writes_in_flight += sink->writes_in_flight;
		sum->busy_for = MAX(sum->busy_for, sink->busy_for);
		sum->error = MAX(sum->error, sink->error);
	}
	return true;
}

/* The type follows from the name, as Prometheus's conventions have it. */
static void begin_family(FILE *out, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');

	fprintf(out, "# HELP numadrain_%s %s\n# TYPE numadrain_%s %s\n", name, help, name,
		suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
}

static void print_single(FILE *out, const char *name, uint64_t value, const char *help)
{
	begin_family(out, name, help);
	fprintf(out, "numadrain_%s %" PRIu64 "\n", name, value);
}

/* `label` is printable. */
static void end_labels(FILE *out, const char *label)
{
	for (const char *next = label; *next; next++) {
		if (*next == '"' || *next == '\\')
			fputc('\\', out);
		fputc(*next, out);
	}
	fputs("\"} ", out);
}

static void begin_sink_series(FILE *out, const char *name, const struct nd_sink_status *sink)
{
	fprintf(out, "numadrain_%s{node=\"%d\",sink=\"", name, sink->node);
	end_labels(out, sink->path);
}

/* Each prints a family. `value` is an expression in `node` or `sink`. */

#define PER_NODE(name, value, help)                                                               \
	do {                                                                                      \
		begin_family(out, name, help);                                                    \
		for (size_t i = 0; i < status->node_count; i++) {                                 \
			const struct nd_node_status *node = &status->nodes[i];                    \
			fprintf(out, "numadrain_" name "{node=\"%d\"} %" PRIu64 "\n", node->node, \
				(uint64_t)(value));                                               \
		}                                                                                 \
	} while (0)

#define PER_SINK(name, format, value, help)                                   \
	do {                                                                  \
		begin_family(out, name, help);                                \
		for (size_t i = 0; i < sinks->count; i++) {                   \
			const struct nd_sink_status *sink = &sinks->items[i]; \
			begin_sink_series(out, name, sink);                   \
			fprintf(out, format "\n", value);                     \
		}                                                             \
	} while (0)

#define PER_LINK(name, value, help)                                                             \
	do {                                                                                    \
		begin_family(out, name, help);                                                  \
		for (size_t i = 0; i < status->link_count; i++) {                               \
			const struct nd_link_status *link = &status->links[i];                  \
			fprintf(out,                                                            \
				"numadrain_" name "{node=\"%d\",link=\"%" PRIu64 "\"} %" PRIu64 \
				"\n",                                                           \
				link->node, link->id, (uint64_t)(value));                       \
		}                                                                               \
	} while (0)

/* A host has a series only while its value is `known`. Host names need no escaping. */
#define PER_HOST(metric, known, value, help)                                                    \
	do {                                                                                    \
		begin_family(out, metric, help);                                                \
		for (size_t i = 0; i < MIN(status->host_count, ND_MAX_HOST_LABELS); i++) {      \
			const struct nd_host_status *host = &status->hosts[i];                  \
			if (known)                                                              \
				fprintf(out, "numadrain_" metric "{host=\"%s\"} %" PRIu64 "\n", \
					host->name, (uint64_t)(value));                         \
		}                                                                               \
	} while (0)

static void print_nodes(FILE *out, const struct nd_status *status)
{
	PER_NODE("streams", node->stream_count, "Streams being drained.");
	PER_NODE("stored_bytes_total", node->tally.stored_bytes, "Bytes of packets stored.");
	PER_NODE("stored_packets_total", node->tally.stored_packets, "Packets stored.");
	PER_NODE("parked_bytes_total", node->tally.parked_bytes, "Bytes copied to the reserve.");
	PER_NODE("reserve_size_bytes", node->reserve_size, "The most that the reserve can hold.");
	PER_NODE("reserve_used_bytes", node->reserve_used, "What the reserve holds.");
	PER_NODE("reserve_peak_bytes", node->reserve_peak, "The most that the reserve has held.");
	PER_NODE("history_bytes", node->history_bytes, "What the reserve holds as history.");
	PER_NODE("reserve_locked", node->reserve_locked, "1 if the reserve is locked in memory.");
}

static void print_ring_fill(FILE *out, const struct nd_status *status)
{
	begin_family(out, "fullest_ring_ratio",
		     "How full the node's fullest ring is, from 0 to 1.");
	for (size_t i = 0; i < status->node_count; i++) {
		double fullest = 0;

		for (size_t k = 0; k < status->stream_count; k++) {
			const struct nd_stream_status *stream = &status->streams[k];

			if (stream->node == status->nodes[i].node && stream->ring_size > 0)
				fullest = MAX(fullest, (double)stream->ring_used /
							       (double)stream->ring_size);
		}
		fprintf(out, "numadrain_fullest_ring_ratio{node=\"%d\"} %.4f\n",
			status->nodes[i].node, fullest);
	}
}

/* Zeros too: increase() cannot see the first loss of a series that begins with it. */
static void print_losses(FILE *out, const struct nd_status *status, bool packets)
{
	const char *name = packets ? "lost_packets_total" : "lost_events_total";

	begin_family(out, name,
		     packets ? "Packets missing in whole or in part, and gaps without a count."
			     : "Events that the tracer discarded.");
	for (size_t i = 0; i < status->node_count; i++) {
		for (enum nd_cause cause = 0; cause < ND_CAUSE_COUNT; cause++) {
			const struct nd_loss_count lost =
				nd_tally_lost(&status->nodes[i].tally, cause);

			fprintf(out, "numadrain_%s{node=\"%d\",cause=\"%s\"} %" PRIu64 "\n", name,
				status->nodes[i].node, nd_cause_name(cause),
				packets ? lost.packets : lost.events);
		}
	}
}

static void print_other_losses(FILE *out, const struct nd_status *status)
{
	PER_NODE("decoded_packets_total", nd_tally_decoded(&node->tally).packets,
		 "Lost packets whose events were counted.");
	PER_NODE("decoded_events_total", nd_tally_decoded(&node->tally).events,
		 "The events in those packets.");
	PER_NODE("cuts_total", node->tally.cuts, "Streams left while their tracer went on.");
	print_single(out, "earlier_run_cut", status->earlier_run_cut,
		     "1 if the engine before this one ended while it was recording.");
	print_single(out, "restarts_total", status->restarts,
		     "Times that a new engine has gone on with the recordings of the last.");
	begin_family(out, "away_seconds_total", "Time that those recordings had no engine.");
	fprintf(out, "numadrain_away_seconds_total %.6f\n", (double)status->away / ND_SECOND);
}

static void print_stalls(FILE *out, const struct nd_status *status)
{
	PER_NODE("stalled_rings", node->stalled_count, "Rings that a writer has left stalled.");
	begin_family(out, "ring_incidents_total", "Stalls, and what became of them.");
	for (size_t i = 0; i < status->node_count; i++)
		for (enum nd_incident_kind kind = 0; kind < ND_INCIDENT_COUNT; kind++)
			fprintf(out,
				"numadrain_ring_incidents_total{node=\"%d\",kind=\"%s\"} %" PRIu64
				"\n",
				status->nodes[i].node, nd_incident_name(kind),
				status->nodes[i].tally.incidents[kind]);
}

static void print_sinks(FILE *out, const struct sink_list *sinks)
{
	PER_SINK("sink_stored_bytes_total", "%" PRIu64, sink->stored_bytes, "Bytes stored there.");
	PER_SINK("sink_failed_writes_total", "%" PRIu64, sink->failed_writes,
		 "Writes that failed.");
	PER_SINK("sink_writes_in_flight", "%u", sink->writes_in_flight,
		 "Writes begun and not ended.");
	PER_SINK("sink_busy_seconds", "%.6f", (double)sink->busy_for / ND_SECOND,
		 "The age of the oldest unfinished operation.");
	PER_SINK("sink_failing", "%d", sink->error != 0, "1 if the last write or creation failed.");
}

/* A collector's connections are only counted: any number of them can come and go. */
static void print_links(FILE *out, const struct nd_status *status)
{
	if (status->link_count == 0 || status->links[0].incoming) {
		print_single(out, "senders", status->link_count, "Connections to this collector.");
		return;
	}
	PER_LINK("link_connected", link->connected, "1 while the link has a connection.");
	PER_LINK("link_wire_bytes_total", link->wire_bytes, "Bytes sent, after compression.");
	PER_LINK("link_delivered_bytes_total", link->delivered_bytes,
		 "Bytes of packets that the collector has acknowledged.");
	PER_LINK("link_memory_bytes", link->memory_bytes, "The backlog in memory.");
	PER_LINK("link_spool_bytes", link->spool_bytes, "The backlog in the spool.");
	print_single(out, "spool_limit_bytes", status->links[0].spool_limit,
		     "The most that the spool can hold.");
}

static void print_hosts(FILE *out, const struct nd_status *status)
{
	uint64_t connected = 0;

	for (size_t i = 0; i < status->host_count; i++)
		connected += status->hosts[i].connected;
	print_single(out, "hosts", status->host_count, "Hosts that this collector knows.");
	print_single(out, "hosts_connected", connected, "Those of them that are connected.");
	print_single(out, "hosts_unlabelled",
		     status->host_count - MIN(status->host_count, ND_MAX_HOST_LABELS),
		     "Those of them that have no series of their own.");
	PER_HOST("host_connected", true, host->connected, "1 while the host is connected.");
	PER_HOST("host_last_seen_timestamp_seconds", host->last_seen, host->last_seen,
		 "When it last sent anything.");
	PER_HOST("host_delivered_bytes_total", true, host->delivered_bytes,
		 "Bytes of its packets that were acknowledged.");
	PER_HOST("host_disk_bytes", true, host->stored_bytes, "What it has on the disks.");
	PER_HOST("host_lost_events_total", true, host->lost.events,
		 "Events that its tracers discarded.");
	PER_HOST("host_lost_packets_total", true, host->lost.packets,
		 "Its packets that are missing, and gaps without a count.");
	PER_HOST("host_spool_bytes", host->has_told_spool, host->spool_bytes,
		 "The backlog in its spool, as it last said.");
	PER_HOST("host_spool_limit_bytes", host->has_told_spool, host->spool_limit,
		 "The most that its spool can hold.");
	PER_HOST("host_waiting", true, host->must_wait != NULL,
		 "1 while there is no room for its packets.");
	PER_HOST("host_certificate_expiry_timestamp_seconds", host->certificate_expires,
		 host->certificate_expires, "When its certificate expires.");
}

/* The output may be one of `disks` too. */
static void print_disks(FILE *out, const struct nd_status *status, bool free)
{
	const char *name = free ? "disk_free_bytes" : "disk_size_bytes";

	begin_family(out, name, free ? "Free space on a collector's disk." : "Its size.");
	for (size_t i = 0; i < status->disk_count; i++) {
		const struct nd_disk_status *disk = &status->disks[i];
		ND_CLEANUP(nd_freep) char *label = nd_printable(disk->path);

		if (!label || (i > 0 && strcmp(disk->path, status->disks->path) == 0))
			continue;
		fprintf(out, "numadrain_%s{disk=\"", name);
		end_labels(out, label);
		fprintf(out, "%" PRIu64 "\n", free ? disk->free : disk->size);
	}
}

static void print_network(FILE *out, const struct nd_status *status)
{
	if (status->certificate_expires)
		print_single(out, "certificate_expiry_timestamp_seconds",
			     (uint64_t)status->certificate_expires,
			     "When our certificate expires, or before it the authority.");
	if (status->collector_count > 0)
		begin_family(out, "collector_down", "1 if no link can deliver to that collector.");
	for (size_t i = 0; i < status->collector_count; i++)
		fprintf(out, "numadrain_collector_down{collector=\"%s\"} %d\n",
			status->collectors[i].name.text, status->collectors[i].is_down);
	if (!status->is_collector)
		return;
	print_hosts(out, status);
	print_disks(out, status, false);
	print_disks(out, status, true);
}

static void print_archive(FILE *out, const struct nd_archive_status *archive)
{
	if (!archive->configured)
		return;
	print_single(out, "archive_waiting", archive->waiting, "Folders yet to be uploaded.");
	print_single(out, "archive_uploads_total", archive->uploaded,
		     "Folders uploaded and verified.");
	print_single(out, "archive_uploaded_bytes_total", archive->uploaded_bytes, "Their bytes.");
	print_single(out, "archive_failures_total", archive->failures, "Tries that failed.");
}

static void print_flight(FILE *out, const struct nd_flight_status *flight)
{
	if (!flight->configured)
		return;
	print_single(out, "firings_total", flight->firings, "Firings of the flight recorder.");
	print_single(out, "firings_held_off_total", flight->held_off,
		     "Those that got no snapshot, as they came within the hold-off.");
	print_single(out, "snapshots_waiting", flight->waiting,
		     "Snapshots that have fired and are not yet written.");
	print_single(out, "snapshots_written_total", flight->written, "Snapshots written whole.");
	print_single(out, "snapshots_incomplete_total", flight->incomplete,
		     "Snapshots of which a part failed.");
	print_single(out, "snapshots_refused_total", flight->refused,
		     "Snapshots that the quota had no room for.");
}

static void print_service(FILE *out, const struct nd_status *status)
{
	print_single(out, "refusals_total", status->refused,
		     "Commands of a session daemon, and senders, that were refused.");
	print_single(out, "ring_claims", status->ring_claims, "Entries of the rings key.");
	print_single(out, "ring_claims_ready", status->ring_claims_ready,
		     "Entries of the rings key that no channel is using.");
	begin_family(out, "build_info", "Always 1.");
	fputs("numadrain_build_info{version=\"" ND_VERSION "\"} 1\n", out);
}

int nd_metrics_text(const struct nd_status *status, char **text, struct nd_error *err)
{
	ND_CLEANUP(sink_list_deinit) struct sink_list sinks = {0};
	size_t size;

	*text = NULL;
	FILE *out = sink_list_init(&sinks, status) ? open_memstream(text, &size) : NULL;
	if (!out)
		return nd_fail(err, -ENOMEM, "listing the metrics");
	print_nodes(out, status);
	print_ring_fill(out, status);
	print_losses(out, status, false);
	print_losses(out, status, true);
	print_other_losses(out, status);
	print_stalls(out, status);
	print_sinks(out, &sinks);
	print_links(out, status);
	print_network(out, status);
	print_archive(out, &status->archive);
	print_flight(out, &status->flight);
	print_service(out, status);

	return nd_file_close_text(out, text) ? 0 : nd_fail(err, -ENOMEM, "listing the metrics");
}
