/* SPDX-License-Identifier: GPL-2.0-only */
/* Turning a stream's records into packets and losses, each once. */
#include "common/log.h"
#include "consumerd/net/collector/rx_stream.h"

#include <inttypes.h>

_Static_assert((int)ND_CAUSE_COUNT <= ND_RECEIPT_CAUSES, "a receipt has room for each cause");

static struct nd_rx_stream *stream_of(struct nd_stream *base)
{
	return ND_CONTAINER_OF(base, struct nd_rx_stream, base);
}

static struct nd_rx_record *first_record(struct cds_list_head *records)
{
	return ND_FIRST(records, struct nd_rx_record, link);
}

void nd_rx_stream_acknowledge(struct nd_rx_stream *stream, uint64_t records)
{
	struct nd_rx_record *rx;

	while ((rx = first_record(&stream->undurable)) && rx->number < records) {
		/* Its sender must repeat it if we are killed before the ending is written. */
		if (rx->start.kind == ND_RECORD_STREAM_END && stream->state == ND_RX_STREAMING)
			return;
		cds_list_del(&rx->link);
		rx->durable = true;
		nd_rx_connection_wake(stream->connection);
	}
}

/* The protocol gives the number of times that a tracer was switched off in place of packets. */
static struct nd_loss_count counted_part(const struct nd_loss *loss)
{
	return loss->cause == ND_CAUSE_SWITCHED_OFF ? (struct nd_loss_count){0} : loss->count;
}

static void journal_loss(struct nd_rx_stream *stream, struct nd_loss loss)
{
	if (loss.count.events == 0 && loss.count.packets == 0)
		return;
	loss.count = counted_part(&loss);
	nd_file_sink_add_loss(stream->open_sink, &loss);
}

static void add_loss(struct nd_rx_stream *stream, const struct nd_loss *loss)
{
	struct nd_fleet_host *host = stream->connection->host;

	host->lost_events += loss->count.events;
	host->lost_packets += loss->count.packets;
	nd_stream_count_loss(&stream->base, loss->cause, counted_part(loss));
	journal_loss(stream, *loss);
}

void nd_rx_stream_restore_losses(struct nd_rx_stream *stream)
{
	const struct nd_receipt *receipt = &stream->durability.stored;

	for (uint64_t cause = 0; cause < ND_CAUSE_COUNT; cause++)
		journal_loss(stream, (struct nd_loss){.cause = nd_cause_from_wire(cause),
						      .end = receipt->last_time,
						      .count = receipt->lost[cause]});
}

static void add_incident(struct nd_rx_stream *stream, const struct nd_record_incident *wire)
{
	const struct nd_incident incident = nd_incident_from_wire(wire);

	stream->base.tally.incidents[incident.kind]++;
	nd_file_sink_add_incident(stream->open_sink, &incident);
}

static uint64_t rise(uint64_t *known, uint64_t total)
{
	uint64_t more = total - MIN(total, *known);

	*known += more;
	return more;
}

static uint64_t end_of_gap(const struct nd_rx_record *rx)
{
	if (rx->start.kind == ND_RECORD_PACKET)
		return rx->facts.begin;
	return rx->start.kind != ND_RECORD_INCIDENT && rx->facts.end ? rx->facts.end : UINT64_MAX;
}

/* Only the collector can tell which of the packets that a sender gave up never came. */
static void note_gap(struct nd_rx_stream *stream, const struct nd_rx_record *rx, uint64_t missing)
{
	uint64_t begin = stream->durability.stored.last_time;
	uint64_t end = end_of_gap(rx);

	stream->ends_in_gap = true;
	nd_log_error("%s: %" PRIu64 " packet%s never arrived, or cannot be found", stream->label,
		     missing, missing == 1 ? "" : "s");
	add_loss(stream, &(struct nd_loss){.cause = ND_CAUSE_RELAY_FAILED,
					   .begin = MIN(begin, end),
					   .end = end,
					   .count = {.packets = missing}});
}

/* Adds a record to the receipt. Records come in order of number, and a packet only once it is
 * stored. */
static void receive(struct nd_rx_stream *stream, const struct nd_rx_record *rx)
{
	struct nd_receipt *receipt = &stream->durability.stored;
	uint64_t missing = rise(&receipt->packets, rx->packets);

	if (missing > 0)
		note_gap(stream, rx, missing);
	for (size_t i = 0; i < rx->loss_count; i++) {
		const struct nd_record_loss *wire = &rx->losses[i];
		struct nd_loss_count *known = &receipt->lost[wire->cause];
		const struct nd_loss loss = {
			.cause = nd_cause_from_wire(wire->cause),
			.begin = MIN(MIN(wire->begin, wire->end),
				     missing ? receipt->last_time : UINT64_MAX),
			.end = wire->end,
			.count = {rise(&known->events, wire->total.events),
				  rise(&known->packets, wire->total.packets)},
		};

		add_loss(stream, &loss);
	}
	if (rx->start.kind == ND_RECORD_INCIDENT)
		add_incident(stream, &rx->incident);
	receipt->records = rx->number + 1;
	if (rx->start.kind == ND_RECORD_PACKET) {
		stream->ends_in_gap = false;
		receipt->packets++;
		receipt->last_time = rx->facts.end;
	}
}

static void note_end(struct nd_rx_stream *stream, const struct nd_rx_record *rx)
{
	bool follows_gap = stream->ends_in_gap || rx->packets > stream->durability.stored.packets;

	stream->leaving = true;
	if (follows_gap || (rx->start.flags & ND_RECORD_CUT))
		stream->ending = ND_RX_STREAM_CUT;
	else
		stream->ending = rx->start.flags & ND_RECORD_IN_ORDER ? ND_RX_STREAM_IN_ORDER
								      : ND_RX_STREAM_UNTOLD;
}

/* Metadata without its beginning would make readers refuse all the traces around it. */
static bool is_useless(struct nd_rx_stream *stream, const struct nd_rx_record *rx)
{
	if (rx->packets == 0 || (rx->start.flags & ND_RECORD_RESTARTS))
		stream->lacks_beginning = false;
	if (stream->lacks_beginning && !stream->lack_logged)
		nd_log_error("%s: its beginning is gone, so this chunk cannot be read until "
			     "`lttng regenerate metadata` is run on its sender",
			     stream->label);
	stream->lack_logged = stream->lacks_beginning;
	return stream->lacks_beginning;
}

/* Returns the next packet, once what comes before it has been dealt with. */
static struct nd_rx_record *next_packet(struct nd_rx_stream *stream)
{
	struct nd_stream *base = &stream->base;
	struct nd_rx_record *rx;

	while ((rx = first_record(&stream->waiting))) {
		bool is_new = rx->number >= stream->next_number;
		enum nd_record_kind kind = rx->start.kind;

		if (is_new && kind != ND_RECORD_PACKET && base->backlog > 0)
			return NULL;
		cds_list_del(&rx->link);
		cds_list_add_tail(&rx->link, &stream->undurable);
		if (kind == ND_RECORD_STREAM_END)
			note_end(stream, rx);
		if (!is_new) {
			nd_host_share_release_body(stream->connection, rx);
			continue;
		}
		stream->next_number = rx->number + (rx->after == 0);
		nd_stream_cancel_flush(base);
		if (kind == ND_RECORD_PACKET && !is_useless(stream, rx))
			return rx;
		nd_host_share_release_body(stream->connection, rx);
		if (rx->after == 0)
			receive(stream, rx);
		if (kind != ND_RECORD_STREAM_END || first_record(&stream->waiting))
			nd_stream_request_flush(base);
	}
	return NULL;
}

static bool may_leave(struct nd_rx_stream *stream)
{
	return stream->leaving && !first_record(&stream->waiting) &&
	       (!stream->awaits_part || stream->connection->closing);
}

static bool take(struct nd_stream *base, struct nd_packet *packet)
{
	struct nd_rx_stream *stream = stream_of(base);
	struct nd_durability *durability = &stream->durability;
	struct nd_rx_record *rx = durability->broken ? NULL : next_packet(stream);

	nd_rx_stream_acknowledge(stream, durability->durable_records);
	if (rx) {
		packet->data = rx->bytes;
		packet->size = rx->size;
		packet->before = rx->before;
		packet->after = rx->after;
		packet->facts = rx->facts;
		packet->restarts = rx->start.flags & ND_RECORD_RESTARTS;
		packet->origin = rx;
		return true;
	}
	if (durability->broken)
		nd_rx_stream_refuse(stream, &durability->error);
	if (durability->broken || may_leave(stream)) {
		base->cut = stream->ending == ND_RX_STREAM_CUT;
		base->resumes = stream->connection->sender_resumes;
		durability->omits_ending = stream->ending == ND_RX_STREAM_UNTOLD;
		nd_stream_end(base);
	}
	return false;
}

static void stored(struct nd_stream *base, const struct nd_packet *packet)
{
	if (packet->after == 0)
		receive(stream_of(base), packet->origin);
}

static void release(struct nd_stream *base, struct nd_packet *packet)
{
	nd_host_share_release_body(stream_of(base)->connection, packet->origin);
}

static void sink_closed(struct nd_stream *base, bool whole)
{
	stream_of(base)->open_sink = NULL;
}

static void finished(struct nd_stream *base)
{
	struct nd_rx_stream *stream = stream_of(base);

	nd_rx_stream_enter(stream, ND_RX_CLOSING); /* so that nothing wakes it again */
	nd_rx_stream_acknowledge(stream, stream->durability.durable_records);
	if (stream->durability.broken)
		nd_rx_stream_refuse(stream, &stream->durability.error);
	nd_stream_deinit(base);
	nd_rx_stream_part_closed(stream);
}

static const char *describe(struct nd_stream *base, struct nd_stream_status *status)
{
	status->cpu = stream_of(base)->record.fields.cpu;
	status->reserve_used = base->backlog;
	return stream_of(base)->label;
}

const struct nd_source_ops nd_rx_stream_source = {
	.take = take,
	.release = release,
	.sink_closed = sink_closed,
	.finished = finished,
	.stored = stored,
	.describe = describe,
};
