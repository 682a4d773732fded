/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/watch.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/stall/writer_check.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#define POLL_INTERVAL (500 * ND_MILLISECOND)

/* When to start a writer check, and when to report the stall. Elapsed time alone never makes a
 * packet safe to repair. */
#define CHECK_AFTER (200 * ND_MILLISECOND)
#define ANNOUNCE_AFTER (400 * ND_MILLISECOND)

/* Writers that overwrite would take the packets behind the hole before the reader could. */
#define HEAD_START (500 * ND_MILLISECOND)

/* After a fix-up that failed, which can have put the drain thread to sleep. */
#define FIRST_RETRY ND_MILLISECOND
#define LAST_RETRY (2 * ND_SECOND)

static struct nd_loop *loop_of(const struct nd_stall_watch *watch)
{
	return watch->stream->base.loop;
}

static uint64_t now_of(const struct nd_stall_watch *watch)
{
	return nd_loop_now(loop_of(watch));
}

static uint64_t number_of(const struct nd_stall_watch *watch, uint64_t position)
{
	return position / watch->reader->ring->packet_size;
}

static void look_within(struct nd_stall_watch *watch, uint64_t delay)
{
	if (!watch->timer.set || watch->timer.due > now_of(watch) + delay)
		nd_loop_set_timer(loop_of(watch), &watch->timer, delay);
}

/* Reporting */

static void record(struct nd_stall_watch *watch, enum nd_incident_kind kind, uint64_t position)
{
	nd_ring_reader_record(
		watch->reader,
		(struct nd_incident){.kind = kind, .packet = number_of(watch, position)});
}

static void announce(struct nd_stall_watch *watch, uint64_t position)
{
	struct nd_ring_reader *reader = watch->reader;

	if (position < watch->announced_end)
		return;
	watch->announced_end = position + 1;
	record(watch, ND_INCIDENT_STALL, position);
	nd_log_warning("%s: its ring is stalled at packet %" PRIu64
		       ": a program has stopped or died inside an event",
		       reader->name, number_of(watch, position));
}

static void report_repair(struct nd_stall_watch *watch, uint64_t position)
{
	if (watch->stalled == position)
		watch->stalled = ND_NO_POSITION;
	record(watch, ND_INCIDENT_REPAIR, position);
	nd_log_info("%s: its ring is repaired at packet %" PRIu64, watch->reader->name,
		    number_of(watch, position));
}

static void report_late_commit(struct nd_stall_watch *watch, uint64_t position)
{
	if (position == watch->late_commit_reported)
		return;
	watch->late_commit_reported = position;
	record(watch, ND_INCIDENT_LATE_COMMIT, position);
	nd_log_error("%s: a writer that was taken for dead has written to packet %" PRIu64,
		     watch->reader->name, number_of(watch, position));
}

static void report_obstacle(struct nd_stall_watch *watch)
{
	if (watch->obstacle_reported || now_of(watch) - watch->stalled_since < ND_SECOND ||
	    watch->state != ND_WATCH_CHECKING || !*nd_writer_check_obstacle(watch->check))
		return;
	watch->obstacle_reported = true;
	nd_log_warning("%s: its ring stays stalled, as a writer may still be in it: %s",
		       watch->reader->name, nd_writer_check_obstacle(watch->check));
}

/* The tracer discards all that reaches the packet's slot on the next lap. */
static void expect_loss(struct nd_stall_watch *watch, uint64_t position)
{
	struct nd_ring_reader *reader = watch->reader;

	nd_loss_tracker_expect(&reader->losses, ND_CAUSE_KILLED_WRITER,
			       position + reader->ring->packet_count * reader->ring->packet_size,
			       reader->cursor);
}

/* `oldest` is of the announced packets that are still unfinished. */
static void update_stall(struct nd_stall_watch *watch, uint64_t oldest)
{
	struct nd_ring_reader *reader = watch->reader;

	if (watch->stalled != ND_NO_POSITION && watch->stalled < oldest && !reader->failed) {
		record(watch, ND_INCIDENT_RESUMPTION, watch->stalled);
		nd_log_info("%s: the writer in packet %" PRIu64 " has finished its event",
			    reader->name, number_of(watch, watch->stalled));
	}
	if (watch->stalled != oldest) {
		watch->stalled_since = MIN(watch->suspected_at, now_of(watch));
		watch->obstacle_reported = false;
	}
	watch->stalled = oldest;
	if (oldest == ND_NO_POSITION) {
		nd_loss_tracker_stop_expecting(&reader->losses, ND_CAUSE_KILLED_WRITER,
					       nd_ring_reader_end(reader));
		return;
	}
	expect_loss(watch, oldest);
	report_obstacle(watch);
}

/* Packets that no writer is in */

static bool reader_needs_head_start(const struct nd_stall_watch *watch)
{
	const struct nd_ring_reader *reader = watch->reader;

	return reader->ring->overwrites && nd_stream_has_destination(&watch->stream->base) &&
	       reader->cursor < nd_ring_reader_end(reader) &&
	       now_of(watch) - watch->vacated_at < HEAD_START;
}

/* A delivered packet holds up no writer, so its counters must be put right before their reuse. */
static bool must_wait(struct nd_stall_watch *watch, const struct nd_unfinished *packet,
		      struct nd_salvage *salvage)
{
	if (packet->delivered)
		return false;
	if (salvage && !nd_salvage_is_ready(salvage, now_of(watch)))
		return true;
	watch->repair_postponed |= reader_needs_head_start(watch);
	return watch->repair_postponed;
}

static bool repair(struct nd_stall_watch *watch, const struct nd_unfinished *packet)
{
	struct nd_ring_reader *reader = watch->reader;
	struct nd_salvage *salvage = NULL;
	struct nd_packet_header header;

	if (packet->position >= nd_ring_reader_oldest_wanted(reader) &&
	    nd_salvages_get(&watch->salvages, packet, &salvage) < 0)
		return false;
	if (must_wait(watch, packet, salvage))
		return false;
	if (salvage)
		header = nd_salvage_header(salvage);
	if (!reader->ring->repair_ops->repair(reader->ring, packet, salvage ? &header : NULL))
		return false;

	if (salvage)
		salvage->replaces_original = true;
	if (!packet->delivered) {
		watch->vacated.packets--;
		watch->vacated.bytes -= (uint64_t)packet->committed;
	}
	watch->has_repaired = true;
	watch->late_commit_reported = ND_NO_POSITION;
	report_repair(watch, packet->position);
	return true;
}

/* True if that has finished it. */
static bool settle(struct nd_stall_watch *watch, const struct nd_unfinished *packet)
{
	if (!packet->delivered) {
		announce(watch, packet->position);
		expect_loss(watch, packet->position);
	}
	if (!watch->repairs)
		return false;
	if (repair(watch, packet))
		return true;
	look_within(watch, CHECK_AFTER);
	return false;
}

/* Packets that a writer may be in */

/* In an open packet, live writers keep the run of ordered commits growing. */
static bool is_stuck(const struct nd_unfinished *before, const struct nd_unfinished *now)
{
	return before->position == now->position &&
	       (now->closed || now->late_commit || before->in_order == now->in_order);
}

static bool has_suspect(const struct nd_stall_watch *watch)
{
	return watch->state == ND_WATCH_SUSPECTING || watch->state == ND_WATCH_CHECKING;
}

/* Entering ND_WATCH_CHECKING can fail for lack of memory, and is then tried at the next look. */
static void enter(struct nd_stall_watch *watch, enum nd_watch_state state)
{
	const struct nd_channel *channel = watch->stream->channel;

	nd_writer_check_close(ND_TAKE(watch->check));
	if (state == ND_WATCH_CHECKING) {
		assert(watch->state == ND_WATCH_SUSPECTING);
		watch->check = nd_writer_check_open(
			channel->channels->stall_workers, watch->reader->ring,
			channel->settings.application_uid, loop_of(watch), &watch->timer);
		if (!watch->check)
			return;
	}
	watch->state = state;
}

static void check_writers(struct nd_stall_watch *watch)
{
	struct nd_ring_reader *reader = watch->reader;

	/* Once it is closed, no thread that is not in it can get in. */
	if (!watch->suspect.closed)
		nd_ring_reader_flush(reader, false);
	nd_ring_reader_look(reader);
	watch->check_end = nd_ring_reader_end(reader);
	if (watch->suspect.position < watch->check_end && !reader->ring->owner_ops)
		enter(watch, ND_WATCH_CHECKING);
}

static void follow_suspect(struct nd_stall_watch *watch, const struct nd_unfinished *packet)
{
	if (watch->state == ND_WATCH_CHECKING && packet->position >= watch->check_end)
		enter(watch, ND_WATCH_CLEAR);
	if (!has_suspect(watch) || !is_stuck(&watch->suspect, packet))
		watch->suspected_at = now_of(watch);
	if (!has_suspect(watch))
		enter(watch, ND_WATCH_SUSPECTING);
	watch->suspect = *packet;

	uint64_t age = now_of(watch) - watch->suspected_at;
	if (watch->state == ND_WATCH_SUSPECTING && (age >= CHECK_AFTER || packet->late_commit))
		check_writers(watch);
	if (age >= ANNOUNCE_AFTER)
		announce(watch, packet->position);
	else
		look_within(watch, (age < CHECK_AFTER ? CHECK_AFTER : ANNOUNCE_AFTER) - age);
}

static struct nd_commit_tally tally_vacated(const struct nd_stall_watch *watch)
{
	struct nd_ring *ring = watch->reader->ring;
	struct nd_commit_tally tally = {0};
	struct nd_unfinished packet;

	for (uint64_t from = 0;
	     !watch->reader->failed && ring->repair_ops->find(ring, from, &packet) &&
	     packet.position < watch->vacated_end;
	     from = packet.position + ring->packet_size) {
		if (packet.delivered)
			continue;
		tally.packets++;
		tally.bytes += (uint64_t)packet.committed;
	}
	return tally;
}

static void take_verdict(struct nd_stall_watch *watch)
{
	if (watch->state != ND_WATCH_CHECKING || !nd_writer_check_found_vacated(watch->check))
		return;
	watch->vacated_end = watch->check_end;
	watch->vacated_at = now_of(watch);
	watch->vacated = tally_vacated(watch);
	enter(watch, ND_WATCH_CLEAR);
}

/* A commit since the verdict shows that a cleared thread was still inside. Call this after finding
 * the packet to repair, whose compare-and-swap then catches any later one. */
static void check_verdict(struct nd_stall_watch *watch)
{
	struct nd_commit_tally now = tally_vacated(watch);

	if (now.packets == watch->vacated.packets && now.bytes == watch->vacated.bytes)
		return;
	nd_log_warning("%s: a writer that was taken for dead has finished its event: "
		       "looking at the others again",
		       watch->reader->name);
	watch->vacated_end = 0;
	enter(watch, ND_WATCH_CLEAR);
}

/* Rings whose writers sign their packets. The session daemon says who has exited, so no check is
 * needed, and the tracer finishes the packet. */

/* A writer can also die between two packets, and leave one that has no owner. */
static bool find_abandoned(struct nd_stall_watch *watch, uint64_t *position)
{
	struct nd_ring *ring = watch->reader->ring;

	if (!ring->owner_ops || watch->reader->failed)
		return false;
	*position = watch->suspect.position;
	return ring->owner_ops->find_abandoned(ring, position) ||
	       (has_suspect(watch) && now_of(watch) - watch->suspected_at >= CHECK_AFTER &&
		ring->owner_ops->needs_fixup(ring, *position));
}

static void fix_up_abandoned(struct nd_stall_watch *watch)
{
	struct nd_ring_reader *reader = watch->reader;
	uint64_t position;

	if (!find_abandoned(watch, &position))
		return;
	announce(watch, position);
	expect_loss(watch, position);
	if (!watch->repairs) {
		if (position >= nd_ring_reader_end(reader))
			nd_ring_reader_flush(reader, false);
		watch->vacated_end = MAX(watch->vacated_end, position + 1);
		watch->vacated = tally_vacated(watch);
		return;
	}

	const bool is_fixed = reader->ring->owner_ops->fix_up(reader->ring, position);
	nd_ring_reader_look(reader);
	if (is_fixed)
		report_repair(watch, position);
	watch->fixup_delay =
		is_fixed ? 0 : MIN(MAX(2 * watch->fixup_delay, FIRST_RETRY), LAST_RETRY);
	look_within(watch, watch->fixup_delay); /* another may be abandoned too */
}

/* Polling */

/* Returns the oldest announced packet that is still unfinished. */
static uint64_t visit_unfinished_packets(struct nd_stall_watch *watch)
{
	struct nd_ring *ring = watch->reader->ring;
	uint64_t oldest = ND_NO_POSITION, end = watch->reader->positions.produced;
	struct nd_unfinished packet;
	bool found_suspect = false;

	for (uint64_t from = 0; !found_suspect && !watch->reader->failed && from < end &&
				ring->repair_ops->find(ring, from, &packet);
	     from = packet.position + ring->packet_size) {
		if (packet.late_commit)
			report_late_commit(watch, packet.position);
		if (packet.position < watch->vacated_end && !packet.delivered)
			check_verdict(watch);
		found_suspect = packet.position >= watch->vacated_end &&
				!(packet.delivered && packet.closed);
		if (found_suspect)
			follow_suspect(watch, &packet);
		else if (settle(watch, &packet))
			continue;
		if (packet.position < watch->announced_end)
			oldest = MIN(oldest, packet.position);
	}
	if (!found_suspect)
		enter(watch, ND_WATCH_CLEAR);
	return oldest;
}

static void look_for_late_commits(struct nd_stall_watch *watch)
{
	struct nd_ring *ring = watch->reader->ring;
	struct nd_unfinished packet;

	if (watch->state == ND_WATCH_OFF || !watch->has_repaired || watch->reader->failed)
		return;
	for (uint64_t from = 0; ring->repair_ops->find(ring, from, &packet);
	     from = packet.position + ring->packet_size)
		if (packet.late_commit) {
			report_late_commit(watch, packet.position);
			return; /* only the last report is remembered, so more would repeat */
		}
}

/* Nothing else listens to a ring that is not drained. A read timer would signal an idle one. */
static void wait_for_signal(struct nd_stall_watch *watch)
{
	struct nd_ring *ring = watch->reader->ring;
	struct nd_error ignored; /* other events cause a poll too */

	if (watch->stream->drained || ring->woken_by_timer || watch->signals.watched ||
	    watch->reader->failed)
		return;
	ring->ops->acknowledge(ring);
	nd_loop_watch(loop_of(watch), &watch->signals, ring->wait_fd, EPOLLIN, &ignored);
}

void nd_stall_watch_poll(struct nd_stall_watch *watch)
{
	struct nd_ring_reader *reader = watch->reader;

	if (watch->state == ND_WATCH_OFF)
		return;
	nd_ring_reader_look(reader);
	nd_salvages_forget_before(&watch->salvages, nd_ring_reader_oldest_wanted(reader));
	take_verdict(watch);
	fix_up_abandoned(watch);
	watch->repair_postponed = false;
	update_stall(watch, visit_unfinished_packets(watch));

	/* A writer can also die between delivering a packet and signalling it, and a packet that
	 * was given up may be waiting to be consumed. */
	if ((reader->cursor < nd_ring_reader_end(reader) ||
	     (reader->ring->owner_ops && reader->positions.consumed < reader->cursor)) &&
	    nd_stream_has_destination(&watch->stream->base))
		nd_stream_wake(&watch->stream->base);

	/* A late commit neither signals nor moves the write position. */
	if (reader->positions.produced != watch->produced || watch->has_repaired ||
	    has_suspect(watch))
		nd_stall_watch_note_activity(watch);
	watch->produced = reader->positions.produced;
	if (!watch->timer.set)
		wait_for_signal(watch);
}

/* A packet that is salvaged instead, or has been, counts as lost by itself. */
void nd_stall_watch_note_exit(struct nd_stall_watch *watch, uint32_t writer)
{
	struct nd_ring_reader *reader = watch->reader;

	if (watch->state == ND_WATCH_OFF)
		return;
	reader->ring->owner_ops->note_exit(reader->ring, writer,
					   watch->repairs ? nd_ring_reader_oldest_wanted(reader)
							  : UINT64_MAX);
	nd_stall_watch_poll(watch);
}

static void timer_expired(struct nd_timer *timer)
{
	nd_stall_watch_poll(ND_CONTAINER_OF(timer, struct nd_stall_watch, timer));
}

static void signalled(struct nd_watch *signals, uint32_t events)
{
	struct nd_stall_watch *watch = ND_CONTAINER_OF(signals, struct nd_stall_watch, signals);

	nd_loop_cancel_watch(loop_of(watch), signals);
	nd_stall_watch_note_activity(watch);
}

void nd_stall_watch_note_activity(struct nd_stall_watch *watch)
{
	if (watch->state != ND_WATCH_OFF && !watch->timer.set)
		nd_loop_set_tick(loop_of(watch), &watch->timer, POLL_INTERVAL);
}

/* The end of a stall is recorded at once, as the sink may close with this packet. */
void nd_stall_watch_note_packet(struct nd_stall_watch *watch, uint64_t position)
{
	if (position == watch->stalled)
		nd_stall_watch_poll(watch);
	nd_stall_watch_note_activity(watch);
}

/* After a stop, the journal can close before the next poll, and before the stream ends. */
void nd_stall_watch_note_caught_up(struct nd_stall_watch *watch)
{
	if (watch->repair_postponed)
		nd_stall_watch_poll(watch);
	else
		look_for_late_commits(watch);
}

bool nd_stall_watch_is_vacated(const struct nd_stall_watch *watch, uint64_t position)
{
	return position < watch->vacated_end;
}

bool nd_stall_watch_is_undecided(const struct nd_stall_watch *watch)
{
	return has_suspect(watch) && watch->suspect.closed && watch->stalled == ND_NO_POSITION;
}

void nd_stall_watch_describe(const struct nd_stall_watch *watch, struct nd_stall_status *status)
{
	if (watch->stalled == ND_NO_POSITION)
		return;
	status->packet = number_of(watch, watch->stalled);
	status->duration = now_of(watch) - watch->stalled_since;
	if (nd_stall_watch_is_vacated(watch, watch->stalled)) {
		status->state = watch->repairs ? ND_STALL_REPAIRING : ND_STALL_LEFT;
		return;
	}
	status->state = ND_STALL_WAITING;
	if (watch->state == ND_WATCH_CHECKING)
		snprintf(status->reason, sizeof(status->reason), "%s",
			 nd_writer_check_obstacle(watch->check));
	else if (watch->reader->ring->owner_ops)
		snprintf(status->reason, sizeof(status->reason), "its writer has not exited");
}

void nd_stall_watch_init(struct nd_stall_watch *watch, struct nd_lttng_stream *stream,
			 struct nd_ring_reader *reader)
{
	*watch = (struct nd_stall_watch){
		.stream = stream,
		.reader = reader,
		.salvages = {.stream = stream,
			     .ring = reader->ring,
			     .notify = &watch->timer,
			     .all = CDS_LIST_HEAD_INIT(watch->salvages.all)},
		.timer.expire = timer_expired,
		.signals.ready = signalled,
		.late_commit_reported = ND_NO_POSITION,
		.stalled = ND_NO_POSITION,
	};
	reader->salvages = &watch->salvages;
}

void nd_stall_watch_start(struct nd_stall_watch *watch)
{
	const struct nd_plan *plan = watch->stream->channel->channels->engine->plan;

	watch->repairs = plan->service.killed_writers == ND_KILLED_WRITERS_REPAIR;
	if (!watch->reader->ring->repair_ops)
		return;
	enter(watch, ND_WATCH_CLEAR);
	wait_for_signal(watch);
}

void nd_stall_watch_end(struct nd_stall_watch *watch)
{
	look_for_late_commits(watch);
	watch->repair_postponed = false;
	watch->stalled = ND_NO_POSITION;
	enter(watch, ND_WATCH_OFF);
	nd_salvages_forget_before(&watch->salvages, UINT64_MAX);
	nd_loop_cancel_timer(loop_of(watch), &watch->timer);
	nd_loop_cancel_watch(loop_of(watch), &watch->signals);
}
