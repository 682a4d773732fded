/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/status/formats.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/json.h"

#include <errno.h>
#include <string.h>

#define STALLED_AFTER ND_SECOND

static void put_losses(bool *ok, json_object *object, const struct nd_tally *tally)
{
	json_object *causes = nd_json_put_object(ok, object, "losses");
	struct nd_loss_count total = {0};

	for (enum nd_cause cause = 0; cause < ND_CAUSE_COUNT; cause++) {
		const struct nd_loss_count lost = nd_tally_lost(tally, cause);

		if (lost.events == 0 && lost.packets == 0)
			continue;

		json_object *count = nd_json_put_object(ok, causes, nd_cause_name(cause));
		nd_json_put_count(ok, count, "events", lost.events);
		nd_json_put_count(ok, count, "packets", lost.packets);
		total.events += lost.events;
		total.packets += lost.packets;
	}
	nd_json_put_count(ok, object, "lost_events", total.events);
	nd_json_put_count(ok, object, "lost_packets", total.packets);
	nd_json_put_count(ok, object, "decoded_packets", nd_tally_decoded(tally).packets);
	nd_json_put_count(ok, object, "decoded_events", nd_tally_decoded(tally).events);
	nd_json_put_count(ok, object, "cuts", tally->cuts);
}

static void put_incidents(bool *ok, json_object *object, const uint64_t *counts)
{
	json_object *kinds = nd_json_put_object(ok, object, "incidents");

	for (enum nd_incident_kind kind = 0; kind < ND_INCIDENT_COUNT; kind++)
		if (counts[kind] > 0)
			nd_json_put_count(ok, kinds, nd_incident_name(kind), counts[kind]);
}

static void put_tally(bool *ok, json_object *object, const struct nd_tally *tally)
{
	nd_json_put_count(ok, object, "stored_bytes", tally->stored_bytes);
	nd_json_put_count(ok, object, "stored_packets", tally->stored_packets);
	nd_json_put_count(ok, object, "parked_bytes", tally->parked_bytes);
	nd_json_put_count(ok, object, "kept_bytes", tally->kept_bytes);
	put_losses(ok, object, tally);
	put_incidents(ok, object, tally->incidents);
}

static void fill_node(bool *ok, json_object *object, const struct nd_node_status *node)
{
	nd_json_put_int(ok, object, "node", node->node);
	nd_json_put_count(ok, object, "stream_count", node->stream_count);
	nd_json_put_count(ok, object, "stalled_rings", node->stalled_count);
	put_tally(ok, object, &node->tally);
	nd_json_put_count(ok, object, "reserve_bytes", node->reserve_size);
	nd_json_put_count(ok, object, "reserve_used_bytes", node->reserve_used);
	nd_json_put_count(ok, object, "reserve_peak_bytes", node->reserve_peak);
	nd_json_put_count(ok, object, "history_bytes", node->history_bytes);
	nd_json_put_count(ok, object, "history_limit_bytes", node->history_budget);
	nd_json_put_flag(ok, object, "reserve_claimed", node->reserve_claimed);
	nd_json_put_flag(ok, object, "reserve_locked", node->reserve_locked);
}

static const char *sink_state(const struct nd_sink_status *sink)
{
	if (sink->busy_for >= STALLED_AFTER)
		return "stalled";
	if (sink->error == ENOSPC || sink->error == EDQUOT)
		return "full";
	return sink->error ? "failing" : "ok";
}

static void fill_sink(bool *ok, json_object *object, const struct nd_sink_status *sink)
{
	char words[128];

	nd_json_put_int(ok, object, "node", sink->node);
	nd_json_put_text(ok, object, "path", sink->path);
	nd_json_put_text(ok, object, "state", sink_state(sink));
	nd_json_put_text(ok, object, "error",
			 sink->error ? strerror_r(sink->error, words, sizeof(words)) : NULL);
	nd_json_put_count(ok, object, "stored_bytes", sink->stored_bytes);
	nd_json_put_count(ok, object, "failed_writes", sink->failed_writes);
	nd_json_put_count(ok, object, "writes_in_flight", sink->writes_in_flight);
	nd_json_put_count(ok, object, "busy_ns", sink->busy_for);
}

static void put_stall(bool *ok, json_object *stream, const struct nd_stall_status *stall)
{
	static const char *const states[] = {
		[ND_STALL_WAITING] = "waiting",
		[ND_STALL_REPAIRING] = "repairing",
		[ND_STALL_LEFT] = "left",
	};

	if (stall->state == ND_NOT_STALLED) {
		nd_json_put_null(ok, stream, "stall");
		return;
	}

	json_object *object = nd_json_put_object(ok, stream, "stall");
	nd_json_put_text(ok, object, "state", states[stall->state]);
	nd_json_put_count(ok, object, "packet", stall->packet);
	nd_json_put_count(ok, object, "duration_ns", stall->duration);
	nd_json_put_text(ok, object, "reason", *stall->reason ? stall->reason : NULL);
}

static void fill_stream(bool *ok, json_object *object, const struct nd_stream_status *stream)
{
	nd_json_put_count(ok, object, "id", stream->id);
	nd_json_put_text(ok, object, "name", stream->name);
	nd_json_put_text(ok, object, "session", *stream->session ? stream->session : NULL);
	nd_json_put_int(ok, object, "node", stream->node);
	nd_json_put_count(ok, object, "cpu", stream->cpu);
	nd_json_put_text(ok, object, "sink", stream->sink_path);
	put_tally(ok, object, &stream->tally);
	nd_json_put_count_or_null(ok, object, "ring_bytes", stream->ring_size > 0,
				  stream->ring_size);
	nd_json_put_count(ok, object, "ring_used_bytes", stream->ring_used);
	nd_json_put_count(ok, object, "reserve_used_bytes", stream->reserve_used);
	nd_json_put_count(ok, object, "history_bytes", stream->history_bytes);
	put_stall(ok, object, &stream->stall);
}

static void fill_link(bool *ok, json_object *object, const struct nd_link_status *link)
{
	nd_json_put_count(ok, object, "id", link->id);
	nd_json_put_int(ok, object, "node", link->node);
	nd_json_put_text(ok, object, "peer", link->peer);
	nd_json_put_flag(ok, object, "connected", link->connected);
	nd_json_put_count(ok, object, "wire_bytes", link->wire_bytes);
	nd_json_put_count(ok, object, "delivered_bytes", link->delivered_bytes);
	nd_json_put_count(ok, object, "memory_bytes", link->memory_bytes);
	if (link->incoming)
		return;
	nd_json_put_text(ok, object, "interface", *link->interface ? link->interface : NULL);
	nd_json_put_text(ok, object, "error", *link->error ? link->error : NULL);
	nd_json_put_count(ok, object, "spool_bytes", link->spool_bytes);
	nd_json_put_count(ok, object, "spool_limit_bytes", link->spool_limit);
	nd_json_put_count(ok, object, "backlog_bytes", link->memory_bytes + link->spool_bytes);
}

static void put_time(bool *ok, json_object *object, const char *key, time_t time)
{
	nd_json_put_count_or_null(ok, object, key, time > 0, (uint64_t)time);
}

static void fill_host(bool *ok, json_object *object, const struct nd_host_status *host)
{
	nd_json_put_text(ok, object, "name", host->name);
	nd_json_put_flag(ok, object, "connected", host->connected);
	put_time(ok, object, "last_seen", host->last_seen);
	nd_json_put_count(ok, object, "delivered_bytes", host->delivered_bytes);
	nd_json_put_count(ok, object, "disk_bytes", host->stored_bytes);
	nd_json_put_count(ok, object, "lost_events", host->lost.events);
	nd_json_put_count(ok, object, "lost_packets", host->lost.packets);
	nd_json_put_count_or_null(ok, object, "spool_bytes", host->has_told_spool,
				  host->spool_bytes);
	nd_json_put_count_or_null(ok, object, "spool_limit_bytes", host->has_told_spool,
				  host->spool_limit);
	put_time(ok, object, "certificate_expires", host->certificate_expires);
	nd_json_put_text(ok, object, "waits", host->must_wait);
}

static void fill_disk(bool *ok, json_object *object, const struct nd_disk_status *disk)
{
	nd_json_put_text(ok, object, "path", disk->path);
	nd_json_put_count(ok, object, "size_bytes", disk->size);
	nd_json_put_count(ok, object, "free_bytes", disk->free);
}

static void fill_collector(bool *ok, json_object *object,
			   const struct nd_collector_status *collector)
{
	nd_json_put_text(ok, object, "name", collector->name.text);
	nd_json_put_text(ok, object, "state",
			 collector->is_up     ? "up"
			 : collector->is_down ? "down"
					      : "unknown");
	nd_json_put_count(ok, object, "open_chunks", collector->open_chunks);
}

static void put_network(bool *ok, json_object *object, const struct nd_status *status)
{
	json_object *hosts = nd_json_put_array(ok, object, "hosts");
	for (size_t i = 0; i < status->host_count; i++)
		fill_host(ok, nd_json_put_object(ok, hosts, NULL), &status->hosts[i]);

	json_object *disks = nd_json_put_array(ok, object, "disks");
	for (size_t i = 0; i < status->disk_count; i++)
		fill_disk(ok, nd_json_put_object(ok, disks, NULL), &status->disks[i]);

	put_time(ok, object, "certificate_expires", status->certificate_expires);
	if (status->collector_count == 0) {
		nd_json_put_null(ok, object, "relay");
		return;
	}

	json_object *collectors =
		nd_json_put_array(ok, nd_json_put_object(ok, object, "relay"), "collectors");
	for (size_t i = 0; i < status->collector_count; i++)
		fill_collector(ok, nd_json_put_object(ok, collectors, NULL),
			       &status->collectors[i]);
}

static void fill_archive(bool *ok, json_object *object, const struct nd_archive_status *archive)
{
	nd_json_put_count(ok, object, "waiting", archive->waiting);
	nd_json_put_count(ok, object, "uploaded", archive->uploaded);
	nd_json_put_count(ok, object, "uploaded_bytes", archive->uploaded_bytes);
	nd_json_put_count(ok, object, "failures", archive->failures);
	nd_json_put_text(ok, object, "error", *archive->error ? archive->error : NULL);
}

static void fill_flight(bool *ok, json_object *object, const struct nd_flight_status *flight)
{
	nd_json_put_count(ok, object, "firings", flight->firings);
	nd_json_put_count(ok, object, "held_off", flight->held_off);
	nd_json_put_count(ok, object, "waiting", flight->waiting);
	nd_json_put_count(ok, object, "written", flight->written);
	nd_json_put_count(ok, object, "incomplete", flight->incomplete);
	nd_json_put_count(ok, object, "refused", flight->refused);
}

static void fill_refusal(bool *ok, json_object *object, const struct nd_refusal *refusal)
{
	nd_json_put_int(ok, object, "time", refusal->time);
	nd_json_put_text(ok, object, "text", refusal->text);
}

static void fill_status(bool *ok, json_object *object, const struct nd_status *status)
{
	nd_json_put_count(ok, object, "monotonic_ns", status->taken_at);
	nd_json_put_flag(ok, object, "earlier_run_cut", status->earlier_run_cut);
	nd_json_put_count(ok, object, "orphaned_daemon", (uint64_t)status->orphaned_daemon);
	nd_json_put_count(ok, object, "restarts", status->restarts);
	nd_json_put_count(ok, object, "away_ns", status->away);

	json_object *nodes = nd_json_put_array(ok, object, "nodes");
	for (size_t i = 0; i < status->node_count; i++)
		fill_node(ok, nd_json_put_object(ok, nodes, NULL), &status->nodes[i]);

	json_object *sinks = nd_json_put_array(ok, object, "sinks");
	for (size_t i = 0; i < status->sink_count; i++)
		fill_sink(ok, nd_json_put_object(ok, sinks, NULL), &status->sinks[i]);

	json_object *streams = nd_json_put_array(ok, object, "streams");
	for (size_t i = 0; i < status->stream_count; i++)
		fill_stream(ok, nd_json_put_object(ok, streams, NULL), &status->streams[i]);

	json_object *links = nd_json_put_array(ok, object, "links");
	json_object *senders = nd_json_put_array(ok, object, "senders");
	for (size_t i = 0; i < status->link_count; i++)
		fill_link(ok,
			  nd_json_put_object(ok, status->links[i].incoming ? senders : links, NULL),
			  &status->links[i]);

	put_network(ok, object, status);
	if (status->archive.configured)
		fill_archive(ok, nd_json_put_object(ok, object, "archive"), &status->archive);
	else
		nd_json_put_null(ok, object, "archive");

	if (status->flight.configured)
		fill_flight(ok, nd_json_put_object(ok, object, "flight_recorder"), &status->flight);
	else
		nd_json_put_null(ok, object, "flight_recorder");

	json_object *refusals = nd_json_put_array(ok, object, "refusals");
	for (size_t i = 0; i < status->refusal_count; i++)
		fill_refusal(ok, nd_json_put_object(ok, refusals, NULL), &status->refusals[i]);

	nd_json_put_count(ok, object, "refused", status->refused);
	nd_json_put_count(ok, object, "ring_claims", status->ring_claims);
	nd_json_put_count(ok, object, "ring_claims_ready", status->ring_claims_ready);
}

json_object *nd_status_to_json(const struct nd_status *status)
{
	ND_CLEANUP(nd_json_putp) json_object *object = json_object_new_object();
	bool ok = true;

	fill_status(&ok, object, status);
	return ok ? ND_TAKE(object) : NULL;
}
