/* SPDX-License-Identifier: GPL-2.0-only */
/* The names here are a promise: add to them, but never change or remove one. */
#include "common/cleanup.h"
#include "consumerd/tools/report/output.h"
#include "consumerd/tools/report/report.h"
#include "consumerd/tools/report/words.h"

#include <json.h>

#define VERSION 1

static void set_number(json_object *object, const char *key, uint64_t value)
{
	json_object_object_add(object, key, nd_allocated(json_object_new_uint64(value)));
}

static void set_flag(json_object *object, const char *key, bool value)
{
	json_object_object_add(object, key, nd_allocated(json_object_new_boolean(value)));
}

static void set_text(json_object *object, const char *key, const char *text)
{
	json_object_object_add(object, key,
			       *text ? nd_allocated(json_object_new_string(text)) : NULL);
}

static json_object *add_object(json_object *object, const char *key)
{
	json_object *child = nd_allocated(json_object_new_object());

	json_object_object_add(object, key, child);
	return child;
}

static json_object *add_array(json_object *object, const char *key)
{
	json_object *child = nd_allocated(json_object_new_array());

	json_object_object_add(object, key, child);
	return child;
}

static json_object *add_item(json_object *array)
{
	json_object *child = nd_allocated(json_object_new_object());

	json_object_array_add(array, child);
	return child;
}

static void set_count(json_object *object, struct nd_loss_count count)
{
	set_number(object, "events", count.events);
	set_number(object, "packets", count.packets);
}

/* A gap without a count appears as a packet, so that `lost` is never zero after a loss. */
static void set_total(json_object *object, struct nd_loss_total lost)
{
	set_count(object,
		  (struct nd_loss_count){lost.events, nd_sum(lost.packets, lost.uncounted_gaps)});
}

static void set_decoded(json_object *object, struct nd_decoded_count decoded)
{
	set_number(object, "decoded_packets", decoded.packets);
	set_number(object, "decoded_events", decoded.events);
}

static void set_lost(json_object *object, struct nd_loss_total lost, enum nd_ended ended)
{
	set_total(add_object(object, "lost"), lost);
	set_decoded(object, lost.decoded);
	set_flag(object, "at_least", nd_is_lower_bound(lost) || ended == ND_ENDED_CUT);
}

/* `since` is 0 if it is not known. */
static void set_ending(json_object *object, enum nd_ended ended, uint64_t since)
{
	set_text(object, "ended",
		 ended == ND_ENDED_IN_ORDER ? "in_order"
		 : ended == ND_ENDED_CUT    ? "cut"
					    : "unknown");
	set_flag(object, "being_written", ended == ND_ENDED_NOT_YET);
	json_object_object_add(object, "cut_from_ns",
			       ended == ND_ENDED_CUT && since > 0 ? json_object_new_uint64(since)
								  : NULL);
}

static void set_times(json_object *object, uint64_t begin, uint64_t end)
{
	set_number(object, "begin_ns", begin);
	if (end == ND_OPEN_END)
		json_object_object_add(object, "end_ns", NULL);
	else
		set_number(object, "end_ns", end);
}

static void set_stored(json_object *object, uint64_t packets, uint64_t bytes)
{
	set_number(object, "packets", packets);
	set_number(object, "bytes", bytes);
}

static void set_incident(json_object *object, const struct nd_incident *incident)
{
	set_text(object, "type", nd_incident_name(incident->kind));
	set_times(object, incident->begin, incident->end);
	set_number(object, "packet", incident->packet);
	if (incident->kind == ND_INCIDENT_SALVAGE) {
		set_number(object, "kept_bytes", incident->kept_bytes);
		set_number(object, "aside_bytes", incident->aside_bytes);
	}
}

static void set_stream(json_object *object, const struct nd_report_stream *stream)
{
	set_number(object, "cpu", stream->cpu);
	set_text(object, "owner", stream->owner);
	set_times(object, stream->begin, stream->end);
	set_stored(add_object(object, "stored"), stream->packets, stream->bytes);
	set_lost(object, stream->lost, stream->ended);
	set_ending(object, stream->ended, stream->cut_since);
	set_text(object, "cut_because", stream->cut_why ?: "");
	set_count(add_object(object, "outside"), stream->outside);

	json_object *gaps = add_array(object, "gaps");
	for (ND_EACH(gap, &stream->gaps)) {
		json_object *item = add_item(gaps);

		set_times(item, gap->begin, gap->end);
		set_text(item, "cause", nd_gap_cause_name(gap->cause));
		set_total(item, nd_gap_total(gap));
		set_decoded(item, gap->decoded);
	}

	json_object *incidents = add_array(object, "incidents");
	for (ND_EACH(incident, &stream->incidents))
		set_incident(add_item(incidents), incident);
}

static void set_ring(json_object *object, struct nd_ring_shape ring)
{
	set_number(object, "subbuf_size", ring.subbuf_size);
	set_number(object, "num_subbuf", ring.subbuf_count);
}

static void set_proposal(json_object *object, const struct nd_report_channel *channel,
			 struct nd_ring_shape ring)
{
	set_ring(object, ring);
	set_text(object, "command", nd_say_command(channel, ring).text);
}

static void set_advice(json_object *object, const struct nd_report_channel *channel)
{
	const struct nd_channel_advice *advice = &channel->advice;
	json_object *recorded = add_object(object, "recorded_with");

	set_ring(recorded, advice->recorded);
	set_flag(recorded, "subbuf_size_assumed", advice->size_assumed);
	set_flag(recorded, "num_subbuf_assumed", advice->count_assumed);
	set_number(object, "estimated_lost_bytes", advice->lost_bytes);
	set_text(object, "estimated_by", advice->lost_bytes_by_rate ? "rate" : "size");
	set_proposal(add_object(object, "with_reserve"), channel, advice->with_reserve);
	set_proposal(add_object(object, "without_reserve"), channel, advice->without_reserve);
	set_flag(object, "cause_unknown", advice->cause_unknown);
	set_flag(object, "overloaded", advice->overloaded);
}

static void set_channel(json_object *object, const struct nd_report_channel *channel)
{
	ND_CLEANUP(nd_freep) char *name = nd_readable(channel->name);

	set_text(object, "name", name);
	set_text(object, "session", channel->metadata->session);
	set_text(object, "host", channel->metadata->host);
	set_text(object, "domain",
		 channel->metadata->ftrace   ? "ftrace"
		 : channel->metadata->kernel ? "kernel"
					     : "ust");
	set_flag(object, "wall_clock", channel->folder->dated);
	set_text(object, "time_unit", nd_has_seconds(channel) ? "ns" : "ticks");
	set_times(object, channel->begin, channel->end);
	set_stored(add_object(object, "stored"), channel->packets, channel->bytes);
	set_lost(object, channel->lost, channel->ended);
	set_ending(object, channel->ended, channel->cut_since);

	json_object *causes = add_object(object, "lost_by_cause");
	for (enum nd_cause cause = 0; cause <= ND_CAUSE_UNKNOWN; cause++)
		if (nd_has_loss(channel->lost_by_cause[cause]))
			set_total(add_object(causes, nd_gap_cause_name(cause)),
				  channel->lost_by_cause[cause]);
	set_count(add_object(object, "outside"), channel->outside);
	set_number(object, "burst_bytes", channel->burst);
	set_number(object, "longest_delay_ns", channel->longest_delay);
	set_number(object, "peak_backlog_bytes", channel->peak_backlog);
	set_flag(object, "oversized_events", channel->advice.oversized_events);
	if (channel->advice.lost_bytes > 0 && !channel->folder->foreign)
		set_advice(add_object(object, "advice"), channel);
	else
		json_object_object_add(object, "advice", NULL);

	json_object *streams = add_array(object, "streams");
	for (ND_EACH(stream, &channel->streams))
		set_stream(add_item(streams), stream);
}

static void set_reserve(json_object *object, const struct nd_reserve_advice *reserve)
{
	json_object_object_add(object, "recorded_bytes",
			       reserve->recorded ? json_object_new_uint64(reserve->had) : NULL);
	set_number(object, "advised_bytes", reserve->advised);
	set_text(object, "config", nd_say_reserve(reserve->advised).text);
}

void nd_report_write_json(const struct nd_report *report, FILE *out)
{
	json_object *object = nd_allocated(json_object_new_object());
	const struct nd_report_channel *cut = nd_report_first_cut(report);

	set_number(object, "numadrain_report", VERSION);
	set_text(object, "path", report->path);
	set_flag(object, "complete", !report->incomplete);
	set_ending(object, report->ended, cut ? cut->cut_since : 0);
	set_stored(add_object(object, "stored"), report->packets, report->bytes);
	set_lost(object, report->lost, report->ended);
	set_reserve(add_object(object, "reserve"), &report->reserve);

	json_object *channels = add_array(object, "channels");
	for (ND_EACH(channel, &report->channels))
		set_channel(add_item(channels), channel);

	json_object *warnings = add_array(object, "warnings");
	for (ND_EACH(warning, &report->warnings))
		json_object_array_add(warnings, json_object_new_string(*warning));

	int style = JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	fputs(nd_allocated((char *)json_object_to_json_string_ext(object, style)), out);
	fputc('\n', out);
	json_object_put(object);
}
