/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/status_json.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/printable.h"

#include <errno.h>
#include <string.h>

#define STALLED_AFTER ND_SECOND

/* These take a NULL container for one that could not be made, and note any failure in `ok`. */

static json_object *put(bool *ok, json_object *object, const char *key, json_object *value)
{
	/* There may be thousands of streams, and every key is a literal. */
	const unsigned flags = JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT;

	if (object && value && json_object_object_add_ex(object, key, value, flags) == 0)
		return value;
	json_object_put(value);
	*ok = false;
	return NULL;
}

static json_object *append_object(bool *ok, json_object *array)
{
	json_object *object = json_object_new_object();

	if (array && object && json_object_array_add(array, object) == 0)
		return object;
	json_object_put(object);
	*ok = false;
	return NULL;
}

static void put_null(bool *ok, json_object *object, const char *key)
{
	if (!object || json_object_object_add(object, key, NULL) < 0)
		*ok = false;
}

static void put_count(bool *ok, json_object *object, const char *key, uint64_t count)
{
	put(ok, object, key, json_object_new_uint64(count));
}

static void put_text(bool *ok, json_object *object, const char *key, const char *text)
{
	ND_CLEANUP(nd_freep) char *printable = text ? nd_printable(text) : NULL;

	if (text)
		put(ok, object, key, printable ? json_object_new_string(printable) : NULL);
	else
		put_null(ok, object, key);
}

static void put_losses(bool *ok, json_object *object, const struct nd_loss_count *lost)
{
	json_object *causes = put(ok, object, "losses", json_object_new_object());
	struct nd_loss_count total = {0};

	for (enum nd_cause cause = 0; cause < ND_CAUSE_COUNT; cause++) {
		if (lost[cause].events == 0 && lost[cause].packets == 0)
			continue;

		json_object *count =
			put(ok, causes, nd_cause_name(cause), json_object_new_object());
		put_count(ok, count, "events", lost[cause].events);
		put_count(ok, count, "packets", lost[cause].packets);
		total.events += lost[cause].events;
		total.packets += lost[cause].packets;
	}
	put_count(ok, object, "lost_events", total.events);
	put_count(ok, object, "lost_packets", total.packets);
}

static void put_incidents(bool *ok, json_object *object, const uint64_t *counts)
{
	json_object *kinds = put(ok, object, "incidents", json_object_new_object());

	for (enum nd_incident_kind kind = 0; kind < ND_INCIDENT_COUNT; kind++)
		if (counts[kind] > 0)
			put_count(ok, kinds, nd_incident_name(kind), counts[kind]);
}

static void put_tally(bool *ok, json_object *object, const struct nd_tally *tally)
{
	put_count(ok, object, "stored_bytes", tally->stored_bytes);
	put_count(ok, object, "stored_packets", tally->stored_packets);
	put_count(ok, object, "parked_bytes", tally->parked_bytes);
	put_losses(ok, object, tally->lost);
	put_incidents(ok, object, tally->incidents);
}

static void fill_node(bool *ok, json_object *object, const struct nd_node_status *node)
{
	put(ok, object, "node", json_object_new_int(node->node));
	put_count(ok, object, "stream_count", node->stream_count);
	put_count(ok, object, "stalled_rings", node->stalled_count);
	put_tally(ok, object, &node->tally);
	put_count(ok, object, "reserve_bytes", node->reserve_size);
	put_count(ok, object, "reserve_used_bytes", node->reserve_used);
	put_count(ok, object, "reserve_peak_bytes", node->reserve_peak);
	put(ok, object, "reserve_claimed", json_object_new_boolean(node->reserve_claimed));
	put(ok, object, "reserve_locked", json_object_new_boolean(node->reserve_locked));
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

	put(ok, object, "node", json_object_new_int(sink->node));
	put_text(ok, object, "path", sink->path);
	put_text(ok, object, "state", sink_state(sink));
	put_text(ok, object, "error",
		 sink->error ? strerror_r(sink->error, words, sizeof(words)) : NULL);
	put_count(ok, object, "stored_bytes", sink->stored_bytes);
	put_count(ok, object, "failed_writes", sink->failed_writes);
	put_count(ok, object, "writes_in_flight", sink->writes_in_flight);
	put_count(ok, object, "busy_ns", sink->busy_for);
}

static void put_stall(bool *ok, json_object *stream, const struct nd_stall_status *stall)
{
	static const char *const states[] = {
		[ND_STALL_WAITING] = "waiting",
		[ND_STALL_REPAIRING] = "repairing",
		[ND_STALL_LEFT] = "left",
	};

	if (stall->state == ND_NOT_STALLED) {
		put_null(ok, stream, "stall");
		return;
	}

	json_object *object = put(ok, stream, "stall", json_object_new_object());
	put_text(ok, object, "state", states[stall->state]);
	put_count(ok, object, "packet", stall->packet);
	put_count(ok, object, "duration_ns", stall->duration);
	put_text(ok, object, "reason", *stall->reason ? stall->reason : NULL);
}

static void fill_stream(bool *ok, json_object *object, const struct nd_stream_status *stream)
{
	put_count(ok, object, "id", stream->id);
	put_text(ok, object, "name", stream->name);
	put(ok, object, "node", json_object_new_int(stream->node));
	put_count(ok, object, "cpu", stream->cpu);
	put_text(ok, object, "sink", stream->sink_path);
	put_tally(ok, object, &stream->tally);
	if (stream->ring_size > 0)
		put_count(ok, object, "ring_bytes", stream->ring_size);
	else
		put_null(ok, object, "ring_bytes");
	put_count(ok, object, "ring_used_bytes", stream->ring_used);
	put_count(ok, object, "reserve_used_bytes", stream->reserve_used);
	put_stall(ok, object, &stream->stall);
}

static void fill_link(bool *ok, json_object *object, const struct nd_link_status *link)
{
	put_count(ok, object, "id", link->id);
	put(ok, object, "node", json_object_new_int(link->node));
	put_text(ok, object, "peer", link->peer);
	put(ok, object, "connected", json_object_new_boolean(link->connected));
	put_count(ok, object, "wire_bytes", link->wire_bytes);
	put_count(ok, object, "delivered_bytes", link->delivered_bytes);
	put_count(ok, object, "memory_bytes", link->memory_bytes);
	if (link->incoming)
		return;
	put_text(ok, object, "interface", *link->interface ? link->interface : NULL);
	put_text(ok, object, "error", *link->error ? link->error : NULL);
	put_count(ok, object, "spool_bytes", link->spool_bytes);
	put_count(ok, object, "spool_limit_bytes", link->spool_limit);
	put_count(ok, object, "backlog_bytes", link->memory_bytes + link->spool_bytes);
}

static void fill_archive(bool *ok, json_object *object, const struct nd_archive_status *archive)
{
	put_count(ok, object, "waiting", archive->waiting);
	put_count(ok, object, "uploaded", archive->uploaded);
	put_count(ok, object, "uploaded_bytes", archive->uploaded_bytes);
	put_count(ok, object, "failures", archive->failures);
	put_text(ok, object, "error", *archive->error ? archive->error : NULL);
}

static void fill_refusal(bool *ok, json_object *object, const struct nd_refusal *refusal)
{
	put(ok, object, "time", json_object_new_int64(refusal->time));
	put_text(ok, object, "text", refusal->text);
}

static void fill_status(bool *ok, json_object *object, const struct nd_status *status)
{
	put_count(ok, object, "monotonic_ns", status->taken_at);

	json_object *nodes = put(ok, object, "nodes", json_object_new_array());
	for (size_t i = 0; i < status->node_count; i++)
		fill_node(ok, append_object(ok, nodes), &status->nodes[i]);

	json_object *sinks = put(ok, object, "sinks", json_object_new_array());
	for (size_t i = 0; i < status->sink_count; i++)
		fill_sink(ok, append_object(ok, sinks), &status->sinks[i]);

	json_object *streams = put(ok, object, "streams", json_object_new_array());
	for (size_t i = 0; i < status->stream_count; i++)
		fill_stream(ok, append_object(ok, streams), &status->streams[i]);

	json_object *links = put(ok, object, "links", json_object_new_array());
	json_object *senders = put(ok, object, "senders", json_object_new_array());
	for (size_t i = 0; i < status->link_count; i++)
		fill_link(ok, append_object(ok, status->links[i].incoming ? senders : links),
			  &status->links[i]);

	if (status->archive.configured)
		fill_archive(ok, put(ok, object, "archive", json_object_new_object()),
			     &status->archive);
	else
		put_null(ok, object, "archive");

	json_object *refusals = put(ok, object, "refusals", json_object_new_array());
	for (size_t i = 0; i < status->refusal_count; i++)
		fill_refusal(ok, append_object(ok, refusals), &status->refusals[i]);

	put_count(ok, object, "refused", status->refused);
	put_count(ok, object, "ring_claims", status->ring_claims);
	put_count(ok, object, "ring_claims_ready", status->ring_claims_ready);
}

json_object *nd_status_to_json(const struct nd_status *status)
{
	json_object *object = json_object_new_object();
	bool ok = true;

	fill_status(&ok, object, status);
	if (ok)
		return object;
	json_object_put(object);
	return NULL;
}
