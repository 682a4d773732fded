/* SPDX-License-Identifier: GPL-2.0-only */
/* The sink that hands one stream's packets to a link. As with a disk, a packet stays in its ring
 * until it is acknowledged, or the ring gets crowded. One that cannot stay is parked at once. */
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/net/sender/link.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_WITHOUT_MEMORY (100 * ND_MILLISECOND)

/* A sync for less than this costs the collector more than it saves here. */
#define MIN_PUSHED_BYTES (2 * ND_MIB)

/* A packet's record is numbered by its place in the ring, so the collector drops one that a later
 * engine sends again. These low bits number the records between two packets. */
enum {
	BETWEEN_PACKETS = 24
};

struct delivered {
	uint64_t next_position, packets, number, last_time;
};

struct slot {
	uint32_t collector; /* its destination's tag */
	unsigned link;
	uint64_t unused_number; /* no record has had this or a later one */
	ND_DOUBLE_BUFFERED(struct delivered) delivered;
	uint8_t loss_count;
	struct nd_record_loss losses[ND_CAUSE_COUNT];
};

struct sender_sink {
	struct nd_sink sink;
	struct nd_link *link;
	struct slot *slot;
	bool numbers_by_position;
	struct nd_record record;	  /* the next one */
	bool loss_is_new[ND_CAUSE_COUNT]; /* by its place in the record */
	void (*gone)(void *argument);
	void *argument;

	struct cds_list_head waiting;
	uint64_t last_time;  /* the end of the last packet that was submitted */
	uint64_t in_flight;  /* records submitted and not yet returned */
	bool flushed;	     /* the last record was one that somebody waits for */
	bool has_unsent_gap; /* the tracer is switched off, so no packet may come to carry that */
	bool closing, ended, damaged;
	uint64_t unreported_packets, unreported_bytes; /* given up */
	struct nd_timer retry;

	struct nd_tx_stream stream;
	char names[];
};

static struct sender_sink *sink_of(const struct nd_sink *sink)
{
	return ND_CONTAINER_OF(sink, struct sender_sink, sink);
}

static void abandon(struct nd_sink *base)
{
	struct sender_sink *sink = sink_of(base);

	nd_slot_free(sink->slot);
	sink->gone(sink->argument);
	free(sink);
}

static bool settled(const struct nd_sink *base)
{
	struct sender_sink *sink = sink_of(base);

	return sink->in_flight == 0 && cds_list_empty(&sink->waiting) &&
	       (sink->flushed || !base->flush_requested);
}

static void report_given_up(struct sender_sink *sink)
{
	const struct nd_record_names *names = &sink->record.names;

	if (sink->unreported_packets > 0 && !sink->sink.erased)
		nd_log_error("%s: %s/%s: lost up to %" PRIu64
			     " packet%s (%s) that could be neither delivered nor spooled",
			     names->session, *names->directory ? names->directory : "kernel",
			     names->stream, sink->unreported_packets,
			     sink->unreported_packets == 1 ? "" : "s",
			     nd_size_format(sink->unreported_bytes).text);
	sink->unreported_packets = sink->unreported_bytes = 0;
}

static void end_packet(struct sender_sink *sink, struct nd_packet *packet,
		       enum nd_tx_outcome outcome)
{
	if (outcome == ND_TX_SAFE || outcome == ND_TX_POSTPONED) {
		nd_packet_stored(packet);
		return;
	}
	sink->unreported_packets++;
	sink->unreported_bytes += packet->size;
	nd_packet_dropped(packet, outcome == ND_TX_UNREADABLE ? ND_CAUSE_DAMAGED_RING
							      : ND_CAUSE_RELAY_FAILED);
}

static void note_delivery(struct sender_sink *sink, const struct nd_tx_record *record)
{
	struct delivered delivered = {record->packet->position + 1, .number = record->number + 1,
				      .last_time = record->packet->facts.end};

	memcpy(&delivered.packets, record->head + offsetof(struct nd_record_fields, packets),
	       sizeof(delivered.packets));
	delivered.packets++;
	if (delivered.number > nd_buffered_value(&sink->slot->delivered).number)
		nd_buffered_set(&sink->slot->delivered, delivered);
}

static void returned(struct nd_task *task)
{
	struct nd_tx_record *record = ND_CONTAINER_OF(task, struct nd_tx_record, task);
	struct sender_sink *sink = record->owner;

	sink->damaged |= record->outcome != ND_TX_SAFE;
	if (record->packet && record->outcome != ND_TX_GIVEN_UP)
		note_delivery(sink, record);
	if (record->packet)
		end_packet(sink, record->packet, record->outcome);
	nd_tx_record_free(record);
	if (--sink->in_flight > 0)
		return;
	report_given_up(sink);
	nd_stream_wake(sink->sink.stream);
	if (sink->ended) {
		nd_loop_cancel_timer(sink->sink.stream->loop, &sink->retry);
		nd_sink_closed(&sink->sink, !sink->damaged);
		abandon(&sink->sink);
	}
}

/* With no room to park it later, it would hold its ring, and must then count as urgent. The sizes
 * are those of the largest packets: a small one that stayed would keep a later one from being
 * parked. */
static bool may_stay_in_ring(const struct sender_sink *sink, const struct nd_packet *packet)
{
	const struct nd_stream *stream = packet->stream;
	const struct nd_reserve *reserve = &stream->home->reserve;
	const uint64_t size = sink->record.fields.packet_size;

	return stream->packets_may_stay && !nd_packet_is_parked(packet) && size <= ND_TX_MAX_COPY &&
	       reserve->used + 2 * size <= reserve->allowed;
}

/* What is unacknowledged still fits in the ring, but would be parked when the next batch comes. */
static bool needs_push(const struct sender_sink *sink, const struct nd_packet *packet)
{
	const struct nd_stream *stream = packet->stream;
	const uint64_t count = stream->held_count + stream->parked_count;

	return stream->packets_may_stay && packet->link.next == &sink->waiting &&
	       count >= stream->depth / 4 && count <= stream->depth / 2 &&
	       stream->backlog >= MIN_PUSHED_BYTES &&
	       sink->record.fields.packet_size <= ND_TX_MAX_COPY;
}

static unsigned flags_of(const struct sender_sink *sink, enum nd_record_kind kind,
			 const struct nd_packet *packet)
{
	if (kind == ND_RECORD_STREAM_END)
		return sink->sink.cut ? ND_RECORD_CUT : ND_RECORD_IN_ORDER;
	if (!packet)
		return 0;
	return (packet->restarts ? ND_RECORD_RESTARTS : 0) |
	       (needs_push(sink, packet) ? ND_RECORD_PUSH : 0);
}

/* While packets are sent again, what comes between them is a repeat too, whatever its number. */
static uint64_t number_for(const struct sender_sink *sink, const struct nd_packet *packet)
{
	const struct nd_record_fields *fields = &sink->record.fields;
	const uint64_t unused = sink->slot->unused_number;

	if (!sink->numbers_by_position)
		return unused;
	if (packet)
		return (packet->position / fields->packet_size + 1) << BETWEEN_PACKETS;
	return fields->number >> BETWEEN_PACKETS == unused >> BETWEEN_PACKETS ? unused
									      : fields->number;
}

static bool submit(struct sender_sink *sink, enum nd_record_kind kind, struct nd_packet *packet)
{
	struct nd_record_fields *fields = &sink->record.fields;

	fields->number = number_for(sink, packet);
	fields->start =
		nd_record_start(kind, flags_of(sink, kind, packet), packet ? packet->size : 0);
	if (kind != ND_RECORD_INCIDENT)
		fields->facts =
			packet ? packet->facts : (struct nd_packet_facts){.end = sink->last_time};

	struct nd_tx_record *record = nd_tx_record_new(&sink->record);
	if (!record) {
		nd_loop_set_timer(sink->sink.stream->loop, &sink->retry, RETRY_WITHOUT_MEMORY);
		return false;
	}
	record->home = sink->sink.stream->loop;
	record->returned = returned;
	record->owner = sink;
	record->stream = &sink->stream;
	record->packet = packet;
	record->is_steady = sink->sink.stream->may_park;
	if (packet) {
		cds_list_del(&packet->link);
		packet->shared = may_stay_in_ring(sink, packet) ? packet->data : NULL;
		packet->pinned = !packet->shared;
		record->holds_ring = packet->pinned && !nd_packet_is_parked(packet);
		fields->packets++;
		sink->last_time = packet->facts.end;
	}
	fields->number++;
	sink->slot->unused_number = MAX(sink->slot->unused_number, fields->number);
	memset(sink->loss_is_new, 0, sizeof(sink->loss_is_new));
	sink->has_unsent_gap = false;
	sink->flushed = kind == ND_RECORD_FLUSH || kind == ND_RECORD_STREAM_END;
	sink->in_flight++;
	nd_link_submit(sink->link, record);
	return true;
}

/* Only a stream's oldest packet can be parked. If packets kept being sent from the ring once the
 * reserve had been full, a new one would never be the oldest, and parking would never resume. */
static bool is_ready(struct sender_sink *sink, struct nd_packet *packet)
{
	const struct nd_stream *stream = sink->sink.stream;

	return may_stay_in_ring(sink, packet) || nd_packet_park(packet) ||
	       sink->sink.flush_requested || sink->in_flight == 0 || !stream->may_park ||
	       stream->home->reserve.allowed < 2 * packet->size;
}

static void commit(struct nd_sink *base)
{
	struct sender_sink *sink = sink_of(base);
	struct nd_packet *packet, *next;

	atomic_store_explicit(&sink->stream.gives_up, base->gives_up, memory_order_relaxed);
	atomic_store_explicit(&sink->stream.erased, base->erased, memory_order_relaxed);
	if (!atomic_load_explicit(&sink->link->spool.is_full, memory_order_relaxed))
		base->fault = ND_CAUSE_RING_FULL;
	else
		base->fault = ND_CAUSE_SPOOL_FULL;

	cds_list_for_each_entry_safe(packet, next, &sink->waiting, link)
		if (!is_ready(sink, packet) || !submit(sink, ND_RECORD_PACKET, packet))
			return;
	if (sink->closing)
		sink->ended = sink->ended || submit(sink, ND_RECORD_STREAM_END, NULL);
	else if ((base->flush_requested && !sink->flushed) || sink->has_unsent_gap)
		submit(sink, ND_RECORD_FLUSH, NULL);
}

static void retry(struct nd_timer *timer)
{
	commit(&ND_CONTAINER_OF(timer, struct sender_sink, retry)->sink);
}

static void queue(struct nd_sink *base, struct nd_packet *packet)
{
	packet->sink = base;
	cds_list_add_tail(&packet->link, &sink_of(base)->waiting);
}

/* Totals travel with every later record, so the account is right whichever of them arrive. */
static void record_loss(struct nd_sink *base, const struct nd_loss *loss)
{
	struct sender_sink *sink = sink_of(base);
	struct nd_record *record = &sink->record;
	uint64_t cause = nd_cause_to_wire(loss->cause);
	bool is_gap = loss->cause == ND_CAUSE_SWITCHED_OFF;
	size_t i = 0;

	while (i < record->fields.loss_count && record->losses[i].cause != cause)
		i++;
	if (i == record->fields.loss_count)
		record->losses[record->fields.loss_count++] =
			(struct nd_record_loss){.cause = cause};
	if (!sink->loss_is_new[i])
		record->losses[i].begin = loss->begin;
	record->losses[i].end = loss->end;
	record->losses[i].total.events += loss->count.events;
	record->losses[i].total.packets += is_gap ? 1 : loss->count.packets;
	sink->slot->losses[i] = record->losses[i];
	sink->slot->loss_count = record->fields.loss_count;
	sink->loss_is_new[i] = true;
	sink->flushed = false;
	sink->has_unsent_gap |= is_gap;
	if (base->flush_requested || is_gap)
		nd_loop_set_timer(base->stream->loop, &sink->retry, 0); /* its packet may be next */
}

/* Without memory, the incident is left out. Its loss, if any, is recorded separately. */
static void record_incident(struct nd_sink *base, const struct nd_incident *incident)
{
	struct sender_sink *sink = sink_of(base);

	sink->record.fields.facts = (struct nd_packet_facts){0};
	sink->record.fields.incident = nd_incident_to_wire(incident);
	submit(sink, ND_RECORD_INCIDENT, NULL);
}

static void close_sink(struct nd_sink *base)
{
	sink_of(base)->closing = true;
	commit(base);
}

/* A stream stays on its link, behind what that has spooled. Another collector has nothing of it. */
static void take_up(struct sender_sink *sink)
{
	const struct nd_destination *destination = sink->link->destination;
	struct nd_record_fields *fields = &sink->record.fields;
	struct slot *slot = sink->slot;
	struct delivered delivered = nd_buffered_value(&slot->delivered);

	if (slot->collector != destination->tag) {
		delivered.packets = 0;
		nd_buffered_set(&slot->delivered, delivered);
		slot->loss_count = 0;
		slot->link = slot->collector ? slot->link : sink->link->number;
		slot->collector = destination->tag;
	}
	sink->link = destination->links[slot->link % destination->link_count];
	sink->sink.next_position = delivered.next_position;
	sink->last_time = delivered.last_time;
	fields->number = delivered.number;
	fields->packets = delivered.packets;
	fields->loss_count = slot->loss_count;
	memcpy(sink->record.losses, slot->losses, sizeof(slot->losses));
}

struct nd_sink *nd_sender_sink_new(struct nd_link **link, const struct nd_record *record,
				   struct nd_slot_parent kept, void (*gone)(void *argument),
				   void *argument)
{
	static const struct nd_sink_ops ops = {
		.start = commit,
		.queue = queue,
		.commit = commit,
		.record_loss = record_loss,
		.record_incident = record_incident,
		.settled = settled,
		.close = close_sink,
		.abandon = abandon,
	};
	const struct nd_record_names *names = &record->names;
	struct sender_sink *sink =
		malloc(sizeof(*sink) + strlen(names->directory) + 1 + strlen(names->stream) + 1);
	struct slot *slot = sink ? nd_slot_adopt(kept, ND_SLOT_SENDER_SINK, sizeof(*slot)) : NULL;

	if (!slot) {
		free(sink);
		return NULL;
	}
	*sink = (struct sender_sink){
		.sink = {.ops = &ops, .path = (*link)->destination->name.text, .reads_early = true},
		.link = *link,
		.slot = slot,
		.numbers_by_position =
			kept.state && record->fields.content == ND_CONTENT_INDEXED_PACKETS,
		.record = *record,
		.gone = gone,
		.argument = argument,
		.waiting = CDS_LIST_HEAD_INIT(sink->waiting),
		.retry.expire = retry,
	};
	char *stream = stpcpy(sink->names, names->directory) + 1;
	stpcpy(stream, names->stream);
	sink->record.names.directory = sink->names;
	sink->record.names.stream = stream;
	take_up(sink);
	*link = sink->link;
	return &sink->sink;
}
