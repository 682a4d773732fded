/* SPDX-License-Identifier: GPL-2.0-only */
/* A file sink as its stream sees it: the sink operations, and failure handling. */
#include "common/clock.h"
#include "common/units.h"
#include "consumerd/sinks/file/state.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* While a sink is not settled, it flushes its index and retries failures this often. */
#define TICK (500 * ND_MILLISECOND)

#define MIN_JOURNAL_LIMIT (64 * ND_KIB)

void nd_file_sink_note(struct nd_file_sink *sink, enum nd_file_event event)
{
	switch (event) {
	case ND_FILE_FAILED:
		sink->health = ND_FILE_BACKING_OFF;
		break;
	case ND_FILE_STORED_PACKET:
		if (nd_file_sink_is_failing(sink))
			nd_file_series_log(sink->file.series, LOG_INFO, "writing again");
		if (sink->health == ND_FILE_BACKING_OFF)
			sink->health = ND_FILE_PAUSED;
		else if (sink->health == ND_FILE_RETRYING)
			sink->health = ND_FILE_HEALTHY;
		sink->sink.fault = ND_CAUSE_RING_FULL;
		break;
	case ND_FILE_MAY_RETRY:
		sink->health = nd_file_sink_is_failing(sink) ? ND_FILE_RETRYING : ND_FILE_HEALTHY;
		break;
	case ND_FILE_TOLD_TO_CLOSE:
		assert(sink->phase == ND_FILE_OPEN);
		sink->phase = ND_FILE_CLOSING;
		sink->journal_stuck = false; /* it gets a last try */
		break;
	case ND_FILE_WROTE_ENDING:
		assert(sink->phase == ND_FILE_CLOSING);
		sink->phase = ND_FILE_ENDED;
		break;
	}
}

/* False where the source still has it, or its chunk was cleared. */
static bool drop_is_loss(const struct nd_file_sink *sink)
{
	return !sink->durability && !sink->sink.erased;
}

void nd_file_sink_drop(struct nd_file_sink *sink, struct nd_packet *packet, enum nd_cause cause)
{
	sink->damage |= ND_FILE_DROPPED_PACKETS;
	sink->ending.cut = true;
	sink->last_dropped = MAX(sink->last_dropped, packet->facts.end);
	sink->unrecorded_packets++;
	if (drop_is_loss(sink)) {
		sink->unreported_packets++;
		sink->unreported_bytes += packet->size;
	}
	cds_list_del(&packet->link);
	nd_packet_dropped(packet, cause);
}

/* This can run inside nd_file_sink_advance, so it leaves what follows to the next step. */
static void record_dropped(struct nd_sink *base, const struct nd_loss *loss)
{
	struct nd_file_sink *sink = nd_file_sink_of(base);

	if (drop_is_loss(sink))
		nd_journal_add_loss(sink->journal, loss);
	if (--sink->unrecorded_packets == 0)
		nd_loop_ask_turn(sink->loop, &sink->turn);
}

static void take_turn(struct nd_turn *turn)
{
	nd_file_sink_advance(ND_CONTAINER_OF(turn, struct nd_file_sink, turn));
}

static void drop_waiting_packets(struct nd_file_sink *sink)
{
	while (nd_first_packet(&sink->waiting))
		nd_file_sink_drop(sink, nd_first_packet(&sink->waiting), sink->sink.fault);
}

/* Drops the newest parked packet. The oldest waiting packet stays, as work may have begun for it. A
 * resumable sink must not skip any. */
static bool shed(struct nd_sink *base, bool now)
{
	struct nd_file_sink *sink = nd_file_sink_of(base);
	struct nd_packet *packet;

	cds_list_for_each_entry_reverse(packet, &sink->waiting, link) {
		if (sink->durability || packet->lent || packet == nd_first_packet(&sink->waiting))
			break;
		if (!nd_packet_is_parked(packet))
			continue;
		if (now)
			nd_file_sink_drop(sink, packet, ND_CAUSE_RESERVE_FULL);
		return true;
	}
	return false;
}

static void report_dropped_packets(struct nd_file_sink *sink)
{
	if (sink->unreported_packets > 0)
		nd_file_series_log(sink->file.series, LOG_ERR,
				   "lost %" PRIu64 " packet%s (%s) that could not be written",
				   sink->unreported_packets,
				   sink->unreported_packets == 1 ? "" : "s",
				   nd_size_format(sink->unreported_bytes).text);
	sink->unreported_packets = sink->unreported_bytes = 0;
}

void nd_file_sink_back_off(struct nd_file_sink *sink, const struct nd_error *err)
{
	bool full = err->code == -ENOSPC || err->code == -EDQUOT || err->code == -EFBIG;

	nd_file_sink_break(sink, err);
	if (!nd_file_sink_is_failing(sink) && !sink->durability)
		nd_file_series_log(sink->file.series, LOG_ERR, "%s", err->text);
	nd_file_sink_note(sink, ND_FILE_FAILED);
	sink->sink.fault = full ? ND_CAUSE_DISK_FULL : ND_CAUSE_IO_ERROR;
	nd_disk_queue_counters(sink->place.disk_queue)->error = -err->code;
}

static bool is_disk_failure(int code)
{
	return code == -EIO || code == -EROFS || code == -ENODEV || code == -ENXIO ||
	       code == -EUCLEAN || code == -ENODATA || code == -EREMOTEIO || code == -ETIMEDOUT ||
	       code == -ESTALE;
}

void nd_file_sink_cannot_store(struct nd_file_sink *sink, const struct nd_error *err)
{
	if (err->code == -EFBIG && nd_file_sink_outgrow_file(sink))
		return;
	nd_file_sink_back_off(sink, err);
	if (sink->file.data >= 0 && is_disk_failure(err->code))
		nd_file_sink_note_disk_failure(sink);

	/* A folder that has been deleted does not come back, and would hold up the next chunk. */
	if (!sink->move.series &&
	    (sink->sink.gives_up || (sink->sink.flush_requested && err->code == -ENOENT)))
		drop_waiting_packets(sink);
}

/* A journal that cannot be written does not keep the sink from settling. */
static bool settled(const struct nd_sink *base)
{
	struct nd_file_sink *sink = nd_file_sink_of(base);

	return !nd_file_sink_has_packets(sink) && !sink->file_ops.wanted &&
	       sink->entry_count == 0 && sink->extent == sink->stored && sink->rescues == 0 &&
	       sink->unrecorded_packets == 0 &&
	       !(sink->phase != ND_FILE_OPEN &&
		 (sink->file.data >= 0 || nd_file_sink_owes_ending(sink))) &&
	       !nd_file_sink_owes_sync(sink) &&
	       (sink->journal_stuck || !nd_file_sink_owes_journal(sink));
}

static void tick(struct nd_timer *timer)
{
	struct nd_file_sink *sink = ND_CONTAINER_OF(timer, struct nd_file_sink, tick);

	sink->ticked = true;
	sink->idle = sink->bytes_this_tick == 0;
	sink->bytes_last_tick = sink->bytes_this_tick;
	sink->bytes_this_tick = 0;
	sink->growth_refused = false;
	if (sink->owed_move == ND_MOVE_REFUSED)
		sink->owed_move = ND_MOVE_DUE_AGAIN;
	nd_file_sink_note(sink, ND_FILE_MAY_RETRY);
	report_dropped_packets(sink);
	nd_file_sink_advance(sink);
}

static void abandon(struct nd_sink *base)
{
	struct nd_file_sink *sink = nd_file_sink_of(base);
	struct nd_file_series *series = sink->first_series;
	void (*gone)(struct nd_file_series * series) = sink->place.gone;

	nd_journal_deinit(sink->journal);
	nd_slot_free(sink->slot);
	free(sink);
	gone(series); /* last, as the state may go with the chunk */
}

static void finish(struct nd_file_sink *sink)
{
	if ((nd_journal_has_news(sink->journal) && sink->first_series->has_sidecars &&
	     drop_is_loss(sink)) ||
	    sink->journal->misses_incidents)
		nd_file_series_log(sink->first_series, LOG_WARNING,
				   "its journal could not be written, and misses some entries");
	sink->first_series->lacks_metadata =
		!sink->first_series->has_sidecars && sink->ending.cut && !sink->durability;
	nd_loop_cancel_turn(&sink->turn);
	nd_loop_cancel_timer(sink->loop, &sink->tick);
	nd_loop_cancel_timer(sink->loop, &sink->next_sync);
	nd_sink_closed(&sink->sink, !sink->damage && !nd_file_sink_is_failing(sink));
	abandon(&sink->sink);
}

void nd_file_sink_advance(struct nd_file_sink *sink)
{
	if (sink->file_ops.wanted & ~(unsigned)ND_FILE_OPS_IN_BACKGROUND)
		return;
	if (sink->sink.erased || nd_file_sink_is_broken(sink))
		drop_waiting_packets(sink);
	nd_file_sink_forget_partial(sink);
	if (nd_first_packet(&sink->waiting) && nd_first_packet(&sink->waiting)->before == 0)
		nd_file_sink_follow_routes(sink);
	if (sink->move.series && sink->file.data < 0 && !sink->file_ops.wanted)
		nd_file_sink_complete_move(sink);
	nd_file_sink_start_writes(sink);
	if (!sink->file_ops.wanted)
		nd_file_sink_start_file_ops(sink);

	bool is_settled = settled(&sink->sink);
	if (is_settled)
		report_dropped_packets(sink);
	if (is_settled && sink->phase != ND_FILE_OPEN)
		finish(sink);
	else if (!sink->tick.set && (!is_settled || sink->bytes_this_tick > 0 ||
				     sink->journal_stuck || sink->trim_failed))
		nd_loop_set_tick(sink->loop, &sink->tick, TICK);
}

static void commit(struct nd_sink *base)
{
	nd_file_sink_advance(nd_file_sink_of(base));
}

static void start(struct nd_sink *base)
{
	struct nd_file_sink *sink = nd_file_sink_of(base);

	if (sink->durability)
		sink->ending.last_time = sink->durability->checkpoint.receipt.last_time;
	else if (base->stream->may_park || !sink->first_series->shm_root)
		sink->journal->heading.reserve_size = base->stream->home->reserve.size;
	if (sink->slot->engine != nd_state_engine(nd_slot_as_parent(sink->slot).state))
		nd_file_sink_start_reopening(sink);
	commit(base);
}

static void queue(struct nd_sink *base, struct nd_packet *packet)
{
	cds_list_add_tail(&packet->link, &nd_file_sink_of(base)->waiting);
}

static void record_loss(struct nd_sink *base, const struct nd_loss *loss)
{
	nd_file_sink_add_loss(base, loss);
	commit(base);
}

static void record_incident(struct nd_sink *base, const struct nd_incident *incident)
{
	nd_file_sink_add_incident(base, incident);
	commit(base);
}

static void close_sink(struct nd_sink *base)
{
	nd_file_sink_note(nd_file_sink_of(base), ND_FILE_TOLD_TO_CLOSE);
	commit(base);
}

static void describe_stream(struct nd_journal *journal, const struct nd_sink_request *request)
{
	journal->fd = -1;
	journal->fresh.incidents = journal->outgoing.incidents = NULL;
	journal->fresh.incident_count = journal->outgoing.incident_count = 0;
	journal->heading = (struct nd_journal_heading){
		.cpu = request->cpu,
		.has_sizes = true,
		.node = request->drain ? nd_drain_node(request->drain) : 0,
		.packet_size = request->packet_size,
		.packet_count = request->packet_count,
	};
	if (request->file_size_limit > 0 && request->file_count_limit > 0)
		journal->size_limit = MAX(request->file_size_limit, MIN_JOURNAL_LIMIT);
}

struct nd_sink *nd_file_sink_new(struct nd_file_series *series, const struct nd_file_place *place,
				 const struct nd_sink_request *request)
{
	static const struct nd_sink_ops ops = {
		.start = start,
		.queue = queue,
		.commit = commit,
		.record_loss = record_loss,
		.record_incident = record_incident,
		.record_dropped = record_dropped,
		.shed = shed,
		.settled = settled,
		.close = close_sink,
		.abandon = abandon,
	};
	bool has_events = request->content != ND_CONTENT_METADATA;
	struct nd_file_sink *sink = malloc(sizeof(*sink));
	struct nd_file_slot *slot =
		sink ? nd_slot_adopt(request->kept, ND_SLOT_FILE_SINK, sizeof(*slot)) : NULL;

	if (!slot) {
		free(sink);
		return NULL;
	}
	/* An idle stream never touches its index entries, or the parts of a write. */
	memset(sink, 0, offsetof(struct nd_file_sink, entries));
	sink->sink =
		(struct nd_sink){.ops = &ops,
				 .path = nd_disk_queue_path(place->disk_queue),
				 .next_position = nd_buffered_value(&slot->position).next_position,
				 .continues = nd_slot_as_parent(slot).id};
	sink->slot = slot;
	sink->journal = &slot->journal;
	slot->engine = slot->engine ?: nd_state_engine(request->kept.state);
	sink->loop = nd_disk_queue_loop(place->disk_queue);
	sink->place = *place;
	sink->routes_seen = place->routes_generation;
	sink->first_series = series;
	sink->policy = (struct nd_file_policy){
		.has_events = has_events,
		.size_limit = series->numbered ? request->file_size_limit : 0,
		.count_limit = request->file_count_limit,
	};
	sink->file = (struct nd_trace_file){.series = series,
					    .data = -1,
					    .index = -1,
					    .bypass_cache = has_events,
					    .write_back = request->irreplaceable};
	sink->file_ops_owed = ND_FILE_OP_OPEN; /* even if no packet comes */
	CDS_INIT_LIST_HEAD(&sink->waiting);
	CDS_INIT_LIST_HEAD(&sink->writing);
	sink->tick.expire = tick;
	sink->turn.run = take_turn;
	describe_stream(sink->journal, request);
	return &sink->sink;
}

uint64_t *nd_file_sink_series_id(struct nd_sink *sink)
{
	return &nd_file_sink_of(sink)->slot->series;
}
