/* SPDX-License-Identifier: GPL-2.0-only */
/* Turning a stream's records into packets and losses, each once. */
#include "common/log.h"
#include "consumerd/net/collector/rx_stream.h"

#include <inttypes.h>

_Static_assert((int)ND_CAUSE_COUNT <= ND_RECEIPT_CAUSES, "a receipt has room for each cause");

static struct nd_inflow *inflow_of(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct nd_inflow, stream);
}

static struct nd_arrival *first_arrival(struct cds_list_head *arrivals)
{
	return cds_list_empty(arrivals) ? NULL
					: cds_list_first_entry(arrivals, struct nd_arrival, link);
}

static struct nd_arrival *arrival_of(const struct nd_packet *packet)
{
	return packet->origin;
}

void nd_inflow_acknowledge(struct nd_inflow *inflow, uint64_t records)
{
	struct nd_arrival *arrival;

	while ((arrival = first_arrival(&inflow->undurable)) && arrival->number < records) {
		/* Its sender must repeat it if we are killed before the ending is written. */
		if (arrival->start.kind == ND_RECORD_STREAM_END && inflow->streaming)
			return;
		cds_list_del(&arrival->link);
		arrival->durable = true;
		nd_caller_wake(inflow->caller);
	}
}

/* The protocol gives the number of times that a tracer was switched off in place of packets. */
static struct nd_loss_count counted_part(const struct nd_loss *loss)
{
	return loss->cause == ND_CAUSE_SWITCHED_OFF ? (struct nd_loss_count){0} : loss->count;
}

static void journal_loss(struct nd_inflow *inflow, struct nd_loss loss)
{
	if (loss.count.events == 0 && loss.count.packets == 0)
		return;
	loss.count = counted_part(&loss);
	nd_file_sink_add_loss(inflow->open_sink, &loss);
}

static void add_loss(struct nd_inflow *inflow, const struct nd_loss *loss)
{
	nd_stream_count_loss(&inflow->stream, loss->cause, counted_part(loss));
	journal_loss(inflow, *loss);
}

void nd_inflow_retell_losses(struct nd_inflow *inflow)
{
	const struct nd_receipt *receipt = &inflow->durability.stored;

	for (uint64_t cause = 0; cause < ND_CAUSE_COUNT; cause++)
		journal_loss(inflow, (struct nd_loss){.cause = nd_cause_from_wire(cause),
						      .end = receipt->last_time,
						      .count = receipt->lost[cause]});
}

static void add_incident(struct nd_inflow *inflow, const struct nd_record_incident *told)
{
	const struct nd_incident incident = nd_incident_from_wire(told);

	inflow->stream.tally.incidents[incident.kind]++;
	nd_file_sink_add_incident(inflow->open_sink, &incident);
}

static uint64_t rise(uint64_t *known, uint64_t total)
{
	uint64_t more = total - MIN(total, *known);

	*known += more;
	return more;
}

static uint64_t end_of_gap(const struct nd_arrival *arrival)
{
	if (arrival->start.kind == ND_RECORD_PACKET)
		return arrival->facts.begin;
	return arrival->start.kind != ND_RECORD_INCIDENT && arrival->facts.end ? arrival->facts.end
									       : UINT64_MAX;
}

/* Only the collector can tell which of the packets that a sender gave up never came. */
static void note_gap(struct nd_inflow *inflow, const struct nd_arrival *arrival, uint64_t missing)
{
	uint64_t begin = inflow->durability.stored.last_time;
	uint64_t end = end_of_gap(arrival);

	inflow->ends_in_gap = true;
	nd_log_error("%s: %" PRIu64 " packet%s never arrived, or cannot be found", inflow->label,
		     missing, missing == 1 ? "" : "s");
	add_loss(inflow, &(struct nd_loss){.cause = ND_CAUSE_RELAY_FAILED,
					   .begin = MIN(begin, end),
					   .end = end,
					   .count = {.packets = missing}});
}

/* In the order of their numbers, and for a packet, as it is stored. */
static void receive(struct nd_inflow *inflow, const struct nd_arrival *arrival)
{
	struct nd_receipt *receipt = &inflow->durability.stored;
	uint64_t missing = rise(&receipt->packets, arrival->packets);

	if (missing > 0)
		note_gap(inflow, arrival, missing);
	for (size_t i = 0; i < arrival->loss_count; i++) {
		const struct nd_record_loss *told = &arrival->losses[i];
		struct nd_loss_count *known = &receipt->lost[told->cause];
		const struct nd_loss loss = {
			.cause = nd_cause_from_wire(told->cause),
			.begin = MIN(MIN(told->begin, told->end),
				     missing ? receipt->last_time : UINT64_MAX),
			.end = told->end,
			.count = {rise(&known->events, told->total.events),
				  rise(&known->packets, told->total.packets)},
		};

		add_loss(inflow, &loss);
	}
	if (arrival->start.kind == ND_RECORD_INCIDENT)
		add_incident(inflow, &arrival->incident);
	receipt->records = arrival->number + 1;
	if (arrival->start.kind == ND_RECORD_PACKET) {
		inflow->ends_in_gap = false;
		receipt->packets++;
		receipt->last_time = arrival->facts.end;
	}
}

static void note_end(struct nd_inflow *inflow, const struct nd_arrival *arrival)
{
	bool follows_gap =
		inflow->ends_in_gap || arrival->packets > inflow->durability.stored.packets;

	inflow->leaving = true;
	if (follows_gap || (arrival->start.flags & ND_RECORD_CUT))
		inflow->ending = ND_INFLOW_CUT;
	else
		inflow->ending = arrival->start.flags & ND_RECORD_IN_ORDER ? ND_INFLOW_IN_ORDER
									   : ND_INFLOW_UNTOLD;
}

/* Metadata without its beginning would make readers refuse all the traces around it. */
static bool is_useless(struct nd_inflow *inflow, const struct nd_arrival *arrival)
{
	if (arrival->packets == 0 || (arrival->start.flags & ND_RECORD_RESTARTS))
		inflow->lacks_beginning = false;
	if (inflow->lacks_beginning && !inflow->told_of_lack)
		nd_log_error("%s: its beginning is gone, so this chunk cannot be read until "
			     "`lttng regenerate metadata` is run on its sender",
			     inflow->label);
	inflow->told_of_lack = inflow->lacks_beginning;
	return inflow->lacks_beginning;
}

/* Returns the next packet, once what comes before it has been dealt with. */
static struct nd_arrival *next_packet(struct nd_inflow *inflow)
{
	struct nd_stream *stream = &inflow->stream;
	struct nd_arrival *arrival;

	while ((arrival = first_arrival(&inflow->waiting))) {
		bool is_new = arrival->number >= inflow->next_number;
		enum nd_record_kind kind = arrival->start.kind;

		if (is_new && kind != ND_RECORD_PACKET && stream->backlog > 0)
			return NULL;
		cds_list_del(&arrival->link);
		cds_list_add_tail(&arrival->link, &inflow->undurable);
		if (kind == ND_RECORD_STREAM_END)
			note_end(inflow, arrival);
		if (!is_new) {
			nd_share_release_body(inflow->caller, arrival);
			continue;
		}
		inflow->next_number = arrival->number + (arrival->after == 0);
		nd_stream_relax(stream);
		if (kind == ND_RECORD_PACKET && !is_useless(inflow, arrival))
			return arrival;
		nd_share_release_body(inflow->caller, arrival);
		if (arrival->after == 0)
			receive(inflow, arrival);
		if (kind != ND_RECORD_STREAM_END || first_arrival(&inflow->waiting))
			nd_stream_hurry(stream);
	}
	return NULL;
}

static bool may_leave(struct nd_inflow *inflow)
{
	return inflow->leaving && !first_arrival(&inflow->waiting) &&
	       (!inflow->awaits_part || inflow->caller->closing);
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct nd_inflow *inflow = inflow_of(stream);
	struct nd_durability *durability = &inflow->durability;
	struct nd_arrival *arrival = durability->broken ? NULL : next_packet(inflow);

	nd_inflow_acknowledge(inflow, durability->durable_records);
	if (arrival) {
		packet->data = arrival->bytes;
		packet->size = arrival->size;
		packet->before = arrival->before;
		packet->after = arrival->after;
		packet->facts = arrival->facts;
		packet->restarts = arrival->start.flags & ND_RECORD_RESTARTS;
		packet->origin = arrival;
		return true;
	}
	if (durability->broken)
		nd_inflow_refuse(inflow, &durability->error);
	if (durability->broken || may_leave(inflow)) {
		stream->cut = inflow->ending == ND_INFLOW_CUT;
		durability->omits_ending = inflow->ending == ND_INFLOW_UNTOLD;
		nd_stream_end(stream);
	}
	return false;
}

static void stored(struct nd_stream *stream, const struct nd_packet *packet)
{
	if (packet->after == 0)
		receive(inflow_of(stream), arrival_of(packet));
}

static void release(struct nd_stream *stream, struct nd_packet *packet)
{
	nd_share_release_body(inflow_of(stream)->caller, arrival_of(packet));
}

static void sink_closed(struct nd_stream *stream, bool whole)
{
	inflow_of(stream)->open_sink = NULL;
}

static void finished(struct nd_stream *stream)
{
	struct nd_inflow *inflow = inflow_of(stream);

	inflow->streaming = false; /* so that nothing wakes it again */
	nd_inflow_acknowledge(inflow, inflow->durability.durable_records);
	if (inflow->durability.broken)
		nd_inflow_refuse(inflow, &inflow->durability.error);
	nd_stream_deinit(stream);
	nd_inflow_part_closed(inflow);
}

static const char *describe(struct nd_stream *stream, struct nd_stream_status *status)
{
	status->cpu = inflow_of(stream)->record.fields.cpu;
	status->reserve_used = stream->backlog;
	return inflow_of(stream)->label;
}

const struct nd_source_ops nd_inflow_source = {
	.take = take,
	.release = release,
	.sink_closed = sink_closed,
	.finished = finished,
	.stored = stored,
	.describe = describe,
};
