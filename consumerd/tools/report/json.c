/* SPDX-License-Identifier: GPL-2.0-only */
/* These keys are a stable interface: add to them, but never change or remove one. */
#include "common/json.h"
#include "common/cleanup.h"
#include "consumerd/tools/report/output.h"
#include "consumerd/tools/report/report.h"
#include "consumerd/tools/report/words.h"

#define VERSION 1

static void set_count(bool *ok, json_object *object, struct nd_loss_count count)
{
	nd_json_put_count(ok, object, "events", count.events);
	nd_json_put_count(ok, object, "packets", count.packets);
}

/* A gap without a count appears as a packet, so that `lost` is never zero after a loss. */
static void set_total(bool *ok, json_object *object, struct nd_loss_total lost)
{
	set_count(ok, object,
		  (struct nd_loss_count){lost.events, nd_sum(lost.packets, lost.uncounted_gaps)});
}

static void set_decoded(bool *ok, json_object *object, struct nd_decoded_count decoded)
{
	nd_json_put_count(ok, object, "decoded_packets", decoded.packets);
	nd_json_put_count(ok, object, "decoded_events", decoded.events);
}

static void set_lost(bool *ok, json_object *object, struct nd_loss_total lost, enum nd_ended ended)
{
	set_total(ok, nd_json_put_object(ok, object, "lost"), lost);
	set_decoded(ok, object, lost.decoded);
	nd_json_put_flag(ok, object, "at_least", nd_is_lower_bound(lost) || ended == ND_ENDED_CUT);
}

/* `since` is 0 if it is not known. */
static void set_ending(bool *ok, json_object *object, enum nd_ended ended, uint64_t since)
{
	nd_json_put_nonempty(ok, object, "ended",
			     ended == ND_ENDED_IN_ORDER ? "in_order"
			     : ended == ND_ENDED_CUT	? "cut"
							: "unknown");
	nd_json_put_flag(ok, object, "being_written", ended == ND_ENDED_NOT_YET);
	nd_json_put_count_or_null(ok, object, "cut_from_ns", ended == ND_ENDED_CUT && since > 0,
				  since);
}

static void set_times(bool *ok, json_object *object, uint64_t begin, uint64_t end)
{
	nd_json_put_count(ok, object, "begin_ns", begin);
	nd_json_put_count_or_null(ok, object, "end_ns", end != ND_OPEN_END, end);
}

static void set_stored(bool *ok, json_object *object, uint64_t packets, uint64_t bytes)
{
	nd_json_put_count(ok, object, "packets", packets);
	nd_json_put_count(ok, object, "bytes", bytes);
}

static void set_incident(bool *ok, json_object *object, const struct nd_incident *incident)
{
	nd_json_put_nonempty(ok, object, "type", nd_incident_name(incident->kind));
	set_times(ok, object, incident->begin, incident->end);
	nd_json_put_count(ok, object, "packet", incident->packet);
	if (incident->kind == ND_INCIDENT_SALVAGE) {
		nd_json_put_count(ok, object, "kept_bytes", incident->kept_bytes);
		nd_json_put_count(ok, object, "aside_bytes", incident->aside_bytes);
	}
}

static void set_stream(bool *ok, json_object *object, const struct nd_report_stream *stream)
{
	nd_json_put_count_or_null(ok, object, "cpu", !stream->per_channel, stream->cpu);
	nd_json_put_nonempty(ok, object, "owner", stream->owner);
	set_times(ok, object, stream->begin, stream->end);
	set_stored(ok, nd_json_put_object(ok, object, "stored"), stream->packets, stream->bytes);
	set_lost(ok, object, stream->lost, stream->ended);
	set_ending(ok, object, stream->ended, stream->cut_since);
	nd_json_put_nonempty(ok, object, "cut_because", stream->cut_why ?: "");
	set_count(ok, nd_json_put_object(ok, object, "outside"), stream->outside);

	json_object *gaps = nd_json_put_array(ok, object, "gaps");
	for (ND_EACH(gap, &stream->gaps)) {
		json_object *item = nd_json_put_object(ok, gaps, NULL);

		set_times(ok, item, gap->begin, gap->end);
		nd_json_put_nonempty(ok, item, "cause", nd_gap_cause_name(gap->cause));
		set_total(ok, item, nd_gap_total(gap));
		set_decoded(ok, item, gap->decoded);
	}

	json_object *incidents = nd_json_put_array(ok, object, "incidents");
	for (ND_EACH(incident, &stream->incidents))
		set_incident(ok, nd_json_put_object(ok, incidents, NULL), incident);
}

static void set_ring(bool *ok, json_object *object, struct nd_ring_shape ring)
{
	nd_json_put_count(ok, object, "subbuf_size", ring.subbuf_size);
	nd_json_put_count(ok, object, "num_subbuf", ring.subbuf_count);
}

static void set_proposal(bool *ok, json_object *object, const struct nd_report_channel *channel,
			 struct nd_ring_shape ring)
{
	set_ring(ok, object, ring);
	nd_json_put_nonempty(ok, object, "command", nd_say_command(channel, ring).text);
}

static void set_advice(bool *ok, json_object *object, const struct nd_report_channel *channel)
{
	const struct nd_channel_advice *advice = &channel->advice;
	json_object *recorded = nd_json_put_object(ok, object, "recorded_with");

	set_ring(ok, recorded, advice->recorded);
	nd_json_put_flag(ok, recorded, "subbuf_size_assumed", advice->size_assumed);
	nd_json_put_flag(ok, recorded, "num_subbuf_assumed", advice->count_assumed);
	nd_json_put_count(ok, object, "estimated_lost_bytes", advice->lost_bytes);
	nd_json_put_nonempty(ok, object, "estimated_by",
			     advice->lost_bytes_by_rate ? "rate" : "size");
	set_proposal(ok, nd_json_put_object(ok, object, "with_reserve"), channel,
		     advice->with_reserve);
	set_proposal(ok, nd_json_put_object(ok, object, "without_reserve"), channel,
		     advice->without_reserve);
	nd_json_put_flag(ok, object, "cause_unknown", advice->cause_unknown);
	nd_json_put_flag(ok, object, "overloaded", advice->overloaded);
}

static void set_channel(bool *ok, json_object *object, const struct nd_report_channel *channel)
{
	ND_CLEANUP(nd_freep) char *name = nd_readable(channel->name);

	nd_json_put_nonempty(ok, object, "name", name);
	nd_json_put_nonempty(ok, object, "session", channel->metadata->session);
	nd_json_put_nonempty(ok, object, "host", channel->metadata->host);
	nd_json_put_nonempty(ok, object, "domain",
			     channel->metadata->ftrace	 ? "ftrace"
			     : channel->metadata->kernel ? "kernel"
							 : "ust");
	nd_json_put_flag(ok, object, "wall_clock", channel->folder->dated);
	nd_json_put_nonempty(ok, object, "time_unit", nd_has_seconds(channel) ? "ns" : "ticks");
	set_times(ok, object, channel->begin, channel->end);
	set_stored(ok, nd_json_put_object(ok, object, "stored"), channel->packets, channel->bytes);
	set_lost(ok, object, channel->lost, channel->ended);
	set_ending(ok, object, channel->ended, channel->cut_since);

	json_object *causes = nd_json_put_object(ok, object, "lost_by_cause");
	for (enum nd_cause cause = 0; cause <= ND_CAUSE_UNKNOWN; cause++)
		if (nd_has_loss(channel->lost_by_cause[cause]))
			set_total(ok, nd_json_put_object(ok, causes, nd_gap_cause_name(cause)),
				  channel->lost_by_cause[cause]);
	set_count(ok, nd_json_put_object(ok, object, "outside"), channel->outside);
	nd_json_put_count(ok, object, "burst_bytes", channel->burst);
	nd_json_put_count(ok, object, "longest_delay_ns", channel->longest_delay);
	nd_json_put_count(ok, object, "peak_backlog_bytes", channel->peak_backlog);
	nd_json_put_flag(ok, object, "oversized_events", channel->advice.oversized_events);
	if (channel->advice.lost_bytes > 0 && !channel->folder->foreign)
		set_advice(ok, nd_json_put_object(ok, object, "advice"), channel);
	else
		nd_json_put_null(ok, object, "advice");

	json_object *streams = nd_json_put_array(ok, object, "streams");
	for (ND_EACH(stream, &channel->streams))
		set_stream(ok, nd_json_put_object(ok, streams, NULL), stream);
}

static void set_reserve(bool *ok, json_object *object, const struct nd_reserve_advice *reserve)
{
	nd_json_put_count_or_null(ok, object, "recorded_bytes", reserve->recorded, reserve->had);
	nd_json_put_count(ok, object, "advised_bytes", reserve->advised);
	nd_json_put_nonempty(ok, object, "config", nd_say_reserve(reserve->advised).text);
}

static void set_report(bool *ok, json_object *object, const struct nd_report *report)
{
	const struct nd_report_channel *cut = nd_report_first_cut(report);

	nd_json_put_count(ok, object, "numadrain_report", VERSION);
	nd_json_put_nonempty(ok, object, "path", report->path);
	nd_json_put_flag(ok, object, "complete", !report->incomplete);
	set_ending(ok, object, report->ended, cut ? cut->cut_since : 0);
	set_stored(ok, nd_json_put_object(ok, object, "stored"), report->packets, report->bytes);
	set_lost(ok, object, report->lost, report->ended);
	set_reserve(ok, nd_json_put_object(ok, object, "reserve"), &report->reserve);

	json_object *channels = nd_json_put_array(ok, object, "channels");
	for (ND_EACH(channel, &report->channels))
		set_channel(ok, nd_json_put_object(ok, channels, NULL), channel);

	json_object *warnings = nd_json_put_array(ok, object, "warnings");
	for (ND_EACH(warning, &report->warnings))
		nd_json_put_string(ok, warnings, NULL, *warning);
}

void nd_report_write_json(const struct nd_report *report, FILE *out)
{
	ND_CLEANUP(nd_json_putp) json_object *object = json_object_new_object();
	bool ok = true;

	set_report(&ok, object, report);
	fprintf(out, "%s\n", (char *)nd_allocated(ok ? (char *)nd_json_line(object) : NULL));
}
