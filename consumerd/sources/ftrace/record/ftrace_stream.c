/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/record/ftrace_stream.h"

#include "common/clock.h"
#include "common/log.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/sources/ftrace/follow/outlet.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* After a read that gave nothing from a ring that is not empty, as its writer is inside an event.
 */
#define PAUSE ND_MILLISECOND

enum {
	MAX_READ = 256,
	SWEEP_READ = 16, /* more would chase a busy writer, a few events to each page */
	READS_PER_TURN = 16,
};

static struct nd_ftrace_tap *tap_of(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct nd_ftrace_tap, stream);
}

static bool has_reading_to_do(const struct nd_ftrace_tap *tap)
{
	return !tap->retry.set &&
	       (tap->promised > 0 || tap->for_sink.wanted || tap->for_followers.wanted);
}

static bool batch_is_ready(const struct nd_ftrace_tap *tap)
{
	return tap->batch.count >= (tap->batch_is_due ? 1 : tap->group->rings->batch_pages);
}

static void offer_to_followers(struct nd_ftrace_tap *tap, const uint8_t *pages, size_t count)
{
	struct nd_outlet *outlet;

	cds_list_for_each_entry(outlet, &tap->group->outlets, link)
		nd_outlet_send_pages(outlet, tap->index, tap->cpu, pages, count);
}

static void note_loss(struct nd_ftrace_tap *tap, const struct nd_page *after, uint64_t lost)
{
	uint64_t end = nd_page_survey(after, tap->batch.page_size, 1).first;
	const struct nd_loss loss = {.cause = tap->ledger.obstacle,
				     .begin = MIN(tap->ledger.last_time, end),
				     .end = end,
				     .count = {.events = lost == UINT64_MAX ? 0 : lost}};
	struct nd_outlet *outlet;

	if (loss.count.events > 0)
		nd_stream_record_loss(&tap->stream, &loss);
	cds_list_for_each_entry(outlet, &tap->group->outlets, link)
		nd_outlet_tell_loss(outlet, tap->index, tap->cpu, &loss);
}

/* Deals with the pages that have just been read, in runs that have no loss inside. */
static void take_in(struct nd_ftrace_tap *tap, size_t count)
{
	struct nd_batch *batch = &tap->batch;
	uint64_t lost[MAX_READ];

	nd_ftrace_ledger_count(&tap->ledger, (uint8_t *)nd_batch_page(batch, batch->count), count,
			       batch->page_size, lost);
	for (size_t first = 0, end = 1; first < count; first = end++) {
		const struct nd_page *page = nd_batch_page(batch, batch->count + first);

		while (end < count && lost[end] == 0)
			end++;
		if (lost[first] > 0)
			note_loss(tap, page, lost[first]);
		offer_to_followers(tap, (const uint8_t *)page, end - first);
		page = nd_batch_page(batch, batch->count + end - 1);
		tap->ledger.last_time = MAX(tap->ledger.last_time,
					    nd_page_survey(page, batch->page_size, UINT_MAX).last);
	}
	if (nd_stream_has_outlet(&tap->stream))
		nd_batch_absorb(batch, count, lost);
}

/* All that was in the ring at `time` has been read. */
static void catch_up_to(struct nd_ftrace_tap *tap, uint64_t time)
{
	if (tap->for_sink.wanted && time >= tap->for_sink.until) {
		tap->for_sink.wanted = false;
		tap->flushed[1] = tap->flushed[0];
		tap->flushed[0] = tap->for_sink.until < UINT64_MAX
					  ? tap->for_sink.until
					  : MAX(tap->flushed[0], tap->ledger.last_time);
		tap->batch_is_due = tap->stream.backlog == 0 || tap->next_sink ||
				    tap->recall.sink || tap->ending;
		tap->ledger.obstacle = ND_CAUSE_RING_FULL;
	}
	if (tap->for_followers.wanted && time >= tap->for_followers.until) {
		tap->for_followers.wanted = false;
		tap->group->swept(tap->group);
	}
}

/* Without a clock to go by, the second read that ends on a page in use has reached the writer. */
static void note_progress(struct nd_ftrace_tap *tap, const struct nd_page *last)
{
	tap->short_reads += nd_page_length(last) < tap->batch.page_size / 2;
	if (tap->group->rings->clock == ND_NO_CLOCK && tap->short_reads >= 2 && !tap->ending)
		catch_up_to(tap, UINT64_MAX);
	else if (tap->ledger.last_time > 0)
		catch_up_to(tap, tap->ledger.last_time - 1);
}

static void note_empty_ring(struct nd_ftrace_tap *tap, int code)
{
	tap->absent = code != EAGAIN;
	if (code != EAGAIN && code != ENODEV && !tap->failed) {
		errno = code;
		nd_log_error("%s: reading its ring: %m", tap->label);
		tap->failed = true;
	}
	catch_up_to(tap, UINT64_MAX);
}

static void read_pages(struct nd_ftrace_tap *tap)
{
	struct nd_batch *batch = &tap->batch;
	size_t count =
		MIN(tap->promised ?: SWEEP_READ, tap->group->rings->batch_pages - batch->count);
	struct iovec pages[MAX_READ];

	for (size_t i = 0; i < count; i++)
		pages[i] = (struct iovec){nd_batch_page(batch, batch->count + i), batch->page_size};

	ssize_t size = readv(tap->pipe, pages, (int)count);
	if (size == 0 || (size < 0 && tap->promised > 0))
		nd_loop_set_timer(tap->stream.loop, &tap->retry, PAUSE);
	tap->promised = 0;
	tap->obstructed = false;
	if (size < 0) {
		note_empty_ring(tap, errno);
	} else if (size > 0) {
		count = (size_t)size / batch->page_size;

		const struct nd_page last = *nd_batch_page(batch, batch->count + count - 1);
		tap->absent = false;
		take_in(tap, count);
		note_progress(tap, &last);
	}
}

static void add_to_chunk(struct nd_ftrace_tap *tap, size_t size)
{
	struct nd_chunk_gauge *gauge = tap->gauge;
	uint64_t total =
		atomic_fetch_add_explicit(&gauge->bytes, size, memory_order_relaxed) + size;

	tap->chunk_bytes += size;
	if ((total >= gauge->limit || tap->chunk_bytes >= gauge->limit_per_cpu) &&
	    !atomic_exchange(&gauge->is_full, true))
		nd_loop_post(gauge->home, &gauge->full);
}

static void hand_over(struct nd_ftrace_tap *tap, struct nd_packet *packet)
{
	struct nd_batch *batch = &tap->batch;

	packet->facts.begin = nd_batch_page(batch, 0)->time;
	packet->facts.end = tap->ledger.last_time;
	packet->size = batch->count * batch->page_size;
	packet->data = packet->origin = ND_TAKE(batch->bytes);
	batch->count = 0;
	if (tap->gauge)
		add_to_chunk(tap, packet->size);
}

static void record_gap(struct nd_ftrace_tap *tap, uint64_t begin, uint64_t end)
{
	nd_stream_record_loss(&tap->stream, &(struct nd_loss){.cause = ND_CAUSE_SWITCHED_OFF,
							      .begin = MIN(begin, end),
							      .end = end});
}

/* The sink, or a snapshot, is about to get its last. A gap is left without an end only when
 * recording ends: history would keep it for all later snapshots. */
static void settle(struct nd_ftrace_tap *tap)
{
	nd_ftrace_ledger_settle(&tap->ledger, tap->chunk_begin);
	if (tap->in_gap)
		record_gap(tap, tap->gap_begin_if_emptied,
			   tap->ending ? UINT64_MAX : nd_ftrace_ledger_now(&tap->ledger));
	tap->stream.cut = tap->in_gap || tap->failed;
}

static void switch_sink(struct nd_ftrace_tap *tap)
{
	settle(tap);
	nd_stream_switch_sink(&tap->stream, ND_TAKE(tap->next_sink));
	tap->gauge = tap->next_gauge;
	tap->chunk_bytes = 0;
	tap->chunk_begin = tap->ledger.last_time;
	if (tap->ending)
		nd_stream_hurry(&tap->stream);
}

static void recall(struct nd_ftrace_tap *tap)
{
	settle(tap);
	nd_stream_recall(&tap->stream, &tap->recall);
	tap->recall.sink = NULL;
}

/* A sweep for the sink is over, and the sink has all that it found. */
static void end_flush(struct nd_ftrace_tap *tap)
{
	tap->batch_is_due = false;
	if (tap->recall.sink && !tap->for_sink.wanted)
		recall(tap);
	if (tap->next_sink)
		switch_sink(tap);
	if (tap->ending && !tap->for_sink.wanted) {
		settle(tap);
		nd_loop_cancel_timer(tap->stream.loop, &tap->retry);
		nd_stream_end(&tap->stream);
	}
}

/* The kernel signals once for each poll, so the watch is made anew each time. */
static void watch_ring(struct nd_ftrace_tap *tap)
{
	struct nd_error ignored; /* sweeps still empty the ring, and try again */

	if (!tap->watch.watched && !tap->absent && !tap->ending && !tap->retry.set)
		nd_loop_watch(tap->stream.loop, &tap->watch, tap->pipe, EPOLLIN, &ignored);
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct nd_ftrace_tap *tap = tap_of(stream);

	for (unsigned reads = 0; !batch_is_ready(tap); reads++) {
		if (tap->batch_is_due)
			end_flush(tap);
		if (stream->ending)
			return false;
		if (!has_reading_to_do(tap)) {
			watch_ring(tap);
			return false;
		}
		if (!tap->batch.bytes && tap->free_count == 0)
			return false;
		if (reads == READS_PER_TURN) {
			nd_stream_wake(stream);
			return false;
		}
		tap->batch.bytes = tap->batch.bytes ?: tap->free_slots[--tap->free_count];
		read_pages(tap);
	}
	hand_over(tap, packet);
	return true;
}

static void release(struct nd_stream *stream, struct nd_packet *packet)
{
	struct nd_ftrace_tap *tap = tap_of(stream);

	tap->free_slots[tap->free_count++] = packet->origin;
	tap->obstructed = false;
}

/* Its turn has ended with reading left over, and it has not asked for another. */
static enum nd_occupancy occupancy(struct nd_stream *stream)
{
	const struct nd_ftrace_tap *tap = tap_of(stream);
	bool lacks_slot = (!tap->batch.bytes && tap->free_count == 0) || !stream->turn.queued;

	return has_reading_to_do(tap) && lacks_slot ? ND_CROWDED : ND_ROOMY;
}

/* Neither followers nor a snapshot wait for it. What it reads later reaches followers late. */
static void obstructed(struct nd_stream *stream, enum nd_cause cause)
{
	struct nd_ftrace_tap *tap = tap_of(stream);

	tap->ledger.obstacle = MAX(tap->ledger.obstacle, cause);
	tap->obstructed = true;
	if (tap->recall.sink) {
		tap->recall.until = 0;
		recall(tap);
	}
	if (tap->for_followers.wanted) {
		tap->for_followers.wanted = false;
		tap->group->swept(tap->group);
	}
}

static void dropped(struct nd_stream *stream, const struct nd_packet *packet)
{
	nd_batch_owe(&tap_of(stream)->batch, UINT64_MAX);
}

/* -1 if a page lies in two places of the reserve. */
static int64_t events_in(const struct nd_packet *packet, size_t page_size)
{
	int64_t events = 0;

	for (size_t offset = 0; offset < packet->size; offset += page_size) {
		size_t size = page_size;
		const uint8_t *page =
			packet->data ? packet->data + offset : nd_packet_run(packet, offset, &size);

		if (size < page_size)
			return -1;
		events += nd_page_survey((const struct nd_page *)page, page_size, UINT_MAX).events;
	}
	return events;
}

static void count_events(struct nd_stream *stream, struct nd_packet *packet)
{
	nd_packet_counted(packet, events_in(packet, tap_of(stream)->batch.page_size));
}

static void sink_closed(struct nd_stream *stream, bool whole)
{
}

static void finished(struct nd_stream *stream)
{
	tap_of(stream)->group->finished(tap_of(stream)->group);
}

static const char *describe(struct nd_stream *stream, struct nd_stream_status *status)
{
	struct nd_ftrace_tap *tap = tap_of(stream);

	status->cpu = tap->cpu;
	status->ring_size = tap->group->rings->page_count * tap->batch.page_size;

	uint64_t used = nd_ftrace_ledger_update(&tap->ledger);
	status->ring_used = MIN(used, status->ring_size);
	return tap->label;
}

static void ring_has_batch(struct nd_watch *watch, uint32_t events)
{
	struct nd_ftrace_tap *tap = ND_CONTAINER_OF(watch, struct nd_ftrace_tap, watch);

	nd_loop_cancel_watch(tap->stream.loop, watch);
	tap->promised = tap->group->rings->batch_pages;
	nd_stream_wake(&tap->stream);
}

static void try_again(struct nd_timer *timer)
{
	nd_stream_wake(&ND_CONTAINER_OF(timer, struct nd_ftrace_tap, retry)->stream);
}

static int open_files(struct nd_ftrace_tap *tap, const struct nd_ftrace_instance *instance,
		      struct nd_error *err)
{
	char file[64];

	snprintf(file, sizeof(file), "per_cpu/cpu%u/trace_pipe_raw", tap->cpu);
	tap->pipe = nd_tracefs_open(instance->handle, file, O_RDONLY | O_NONBLOCK, err);
	if (tap->pipe < 0)
		return err->code;
	snprintf(file, sizeof(file), "per_cpu/cpu%u/stats", tap->cpu);
	tap->ledger.stats = nd_tracefs_open(instance->handle, file, O_RDONLY, err);
	return MIN(tap->ledger.stats, 0);
}

int nd_ftrace_tap_init(struct nd_ftrace_tap *tap, struct nd_tap_group *group,
		       const struct nd_ftrace_instance *instance, unsigned cpu,
		       struct nd_stream_home *home, int memory_node, struct nd_error *err)
{
	static const struct nd_source_ops source = {
		.take = take,
		.release = release,
		.sink_closed = sink_closed,
		.finished = finished,
		.dropped = dropped,
		.count_events = count_events,
		.occupancy = occupancy,
		.obstructed = obstructed,
		.describe = describe,
	};
	const struct nd_ring_facts *rings = group->rings;

	*tap = (struct nd_ftrace_tap){
		.group = group,
		.cpu = cpu,
		.pipe = -1,
		.watch.ready = ring_has_batch,
		.retry.expire = try_again,
		.ledger = {.stream = &tap->stream, .stats = -1},
		.batch = {.page_size = rings->page_size,
			  .capacity = rings->batch_pages + ND_BATCH_SPARE_PAGES},
	};
	snprintf(tap->label, sizeof(tap->label), "ftrace, CPU %u", cpu);
	tap->slot_size = tap->batch.capacity * rings->page_size;
	tap->memory = nd_memory_map(ND_TAP_SLOTS * tap->slot_size, memory_node);
	if (!tap->memory)
		return nd_fail(err, -ENOMEM, "making room for the pages of CPU %u", cpu);
	for (size_t slot = ND_TAP_SLOTS; slot-- > 0;)
		tap->free_slots[tap->free_count++] = tap->memory + slot * tap->slot_size;

	/* One deeper than its slots, so that it has a turn to switch sinks while all are in use. */
	if (nd_stream_init(&tap->stream, &source, home, ND_TAP_SLOTS + 1, err) < 0)
		return err->code;
	tap->stream.may_park = true;
	return open_files(tap, instance, err);
}

void nd_ftrace_tap_deinit(struct nd_ftrace_tap *tap)
{
	nd_closep(&tap->pipe);
	nd_closep(&tap->ledger.stats);
	nd_stream_deinit(&tap->stream);
	if (tap->memory)
		munmap(tap->memory, ND_TAP_SLOTS * tap->slot_size);
}

void nd_ftrace_tap_start(struct nd_ftrace_tap *tap, bool keeps_history)
{
	if (keeps_history)
		nd_history_open(&tap->stream.history, &tap->stream.home->histories);
	nd_stream_start(&tap->stream, NULL);
	tap->flushed[0] = tap->flushed[1] = nd_ftrace_ledger_now(&tap->ledger);
}

void nd_ftrace_tap_flush(struct nd_ftrace_tap *tap, uint64_t now)
{
	if (!tap->for_sink.wanted) {
		tap->for_sink = (struct nd_sweep){true, now};
		tap->short_reads = 0;
	}
	nd_stream_wake(&tap->stream);
}

void nd_ftrace_tap_switch(struct nd_ftrace_tap *tap, uint64_t now, struct nd_sink *sink,
			  struct nd_chunk_gauge *gauge)
{
	tap->next_sink = sink;
	tap->next_gauge = gauge;
	if (tap->stream.sink)
		nd_ftrace_tap_flush(tap, now);
	else
		switch_sink(tap);
}

void nd_ftrace_tap_recall(struct nd_ftrace_tap *tap, const struct nd_recall_order *order)
{
	tap->recall = *order;
	tap->for_sink = (struct nd_sweep){true, order->until};
	nd_stream_wake(&tap->stream);
}

bool nd_ftrace_tap_sweep(struct nd_ftrace_tap *tap, uint64_t now)
{
	tap->for_followers = (struct nd_sweep){!tap->obstructed, now};
	if (tap->for_followers.wanted)
		nd_stream_wake(&tap->stream);
	return tap->for_followers.wanted;
}

/* The last flush may have found a ring that had just been emptied, so the one before counts. */
void nd_ftrace_tap_open_gap(struct nd_ftrace_tap *tap, const struct nd_ftrace_gap *gap)
{
	const bool has_clock = gap->end < UINT64_MAX;
	struct nd_outlet *outlet;

	tap->in_gap = true;
	tap->gap_begin = has_clock ? gap->begin : tap->flushed[1];
	tap->gap_begin_if_emptied = MIN(tap->gap_begin, tap->flushed[1]);
	tap->stream.tally.uncounted_gaps++;
	cds_list_for_each_entry(outlet, &tap->group->outlets, link)
		nd_outlet_tell_loss(outlet, tap->index, tap->cpu,
				    &(struct nd_loss){.begin = gap->begin,
						      .end = gap->end,
						      .count.events = UINT64_MAX});
	if (tap->batch.has_gap) /* an earlier one, whose next event has not been read yet */
		return;
	tap->batch.has_gap = true;
	tap->batch.gap_time = has_clock ? gap->end : nd_ftrace_ledger_now(&tap->ledger);
}

void nd_ftrace_tap_close_gap(struct nd_ftrace_tap *tap, const struct nd_ftrace_gap *gap)
{
	const uint64_t ring_time = nd_ftrace_ledger_now(&tap->ledger);
	const uint64_t end = gap->end < UINT64_MAX ? gap->end : MAX(ring_time, tap->gap_begin);

	tap->in_gap = false;
	record_gap(tap, gap->emptied ? tap->gap_begin_if_emptied : tap->gap_begin, end);

	/* Meanwhile, the ring may have had another clock. */
	tap->batch.gap_time = MIN(tap->batch.gap_time, end);
	if (ring_time > 0)
		tap->ledger.last_time = MIN(tap->ledger.last_time, ring_time);
}

void nd_ftrace_tap_end(struct nd_ftrace_tap *tap)
{
	tap->ending = true;
	tap->for_sink = (struct nd_sweep){true, UINT64_MAX};
	nd_loop_cancel_watch(tap->stream.loop, &tap->watch);
	nd_stream_set_deadline(&tap->stream);
	nd_stream_hurry(&tap->stream);
}
