/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/record/ftrace_stream.h"

#include "common/clock.h"
#include "common/log.h"
#include "consumerd/engine/inherited.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/sources/ftrace/follow/outlet.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* The wait after an empty read of a ring whose writer is inside an event. */
#define PAUSE ND_MILLISECOND

enum {
	MAX_READ = 256,
	SWEEP_READ = 16, /* more would chase a busy writer, a few events to each page */
	READS_PER_TURN = 16,
};

static struct nd_ftrace_stream *stream_of(struct nd_stream *base)
{
	return ND_CONTAINER_OF(base, struct nd_ftrace_stream, base);
}

static bool has_reading_to_do(const struct nd_ftrace_stream *stream)
{
	return !stream->retry.set &&
	       (stream->ready_pages > 0 || stream->for_sink.wanted || stream->for_followers.wanted);
}

static bool batch_is_ready(const struct nd_ftrace_stream *stream)
{
	return stream->batch.count >=
	       (stream->batch_is_due ? 1 : stream->group->rings->batch_pages);
}

static void offer_to_followers(struct nd_ftrace_stream *stream, const uint8_t *pages, size_t count)
{
	struct nd_outlet *outlet;

	cds_list_for_each_entry(outlet, &stream->group->outlets, link)
		nd_outlet_send_pages(outlet, stream->index, stream->cpu, pages, count);
}

static void note_loss(struct nd_ftrace_stream *stream, const struct nd_page *after, uint64_t lost)
{
	uint64_t end = nd_page_survey(after, stream->batch.page_size, 1).first;
	const struct nd_loss loss = {.cause = stream->losses.obstacle,
				     .begin = MIN(stream->losses.last_time, end),
				     .end = end,
				     .count = {.events = lost == UINT64_MAX ? 0 : lost}};
	struct nd_outlet *outlet;

	if (loss.count.events > 0)
		nd_stream_record_loss(&stream->base, &loss);
	cds_list_for_each_entry(outlet, &stream->group->outlets, link)
		nd_outlet_note_loss(outlet, stream->index, stream->cpu, &loss);
}

/* Deals with the pages that have just been read, in runs that have no loss inside. */
static void process_pages(struct nd_ftrace_stream *stream, size_t count)
{
	struct nd_batch *batch = &stream->batch;
	uint64_t lost[MAX_READ];

	nd_ftrace_loss_tracker_count(&stream->losses, (uint8_t *)nd_batch_page(batch, batch->count),
				     count, batch->page_size, lost);
	for (size_t first = 0, end = 1; first < count; first = end++) {
		const struct nd_page *page = nd_batch_page(batch, batch->count + first);

		while (end < count && lost[end] == 0)
			end++;
		if (lost[first] > 0)
			note_loss(stream, page, lost[first]);
		offer_to_followers(stream, (const uint8_t *)page, end - first);
		page = nd_batch_page(batch, batch->count + end - 1);
		stream->losses.last_time =
			MAX(stream->losses.last_time,
			    nd_page_survey(page, batch->page_size, UINT_MAX).last);
	}
	if (nd_stream_has_destination(&stream->base))
		nd_batch_absorb(batch, count, lost);
}

/* All that was in the ring at `time` has been read. */
static void catch_up_to(struct nd_ftrace_stream *stream, uint64_t time)
{
	if (stream->for_sink.wanted && time >= stream->for_sink.until) {
		stream->for_sink.wanted = false;
		stream->flushed[1] = stream->flushed[0];
		stream->flushed[0] = stream->for_sink.until < UINT64_MAX
					     ? stream->for_sink.until
					     : MAX(stream->flushed[0], stream->losses.last_time);
		stream->batch_is_due = stream->base.backlog == 0 || stream->next_sink ||
				       stream->request.sink || stream->ending;
		stream->losses.obstacle = ND_CAUSE_RING_FULL;
	}
	if (stream->for_followers.wanted && time >= stream->for_followers.until) {
		stream->for_followers.wanted = false;
		stream->group->swept(stream->group);
	}
}

/* Without a clock to go by, the second read that ends on a page in use has reached the writer. */
static void note_progress(struct nd_ftrace_stream *stream, const struct nd_page *last)
{
	stream->short_reads += nd_page_length(last) < stream->batch.page_size / 2;
	if (stream->group->rings->clock == ND_NO_CLOCK && stream->short_reads >= 2 &&
	    (!stream->ending || stream->ring_stays))
		catch_up_to(stream, UINT64_MAX);
	else if (stream->losses.last_time > 0)
		catch_up_to(stream, stream->losses.last_time - 1);
}

static void note_empty_ring(struct nd_ftrace_stream *stream, int code)
{
	stream->absent = code != EAGAIN;
	if (code != EAGAIN && code != ENODEV && !stream->failed) {
		errno = code;
		nd_log_error("%s: reading its ring: %m", stream->label);
		stream->failed = true;
	}
	catch_up_to(stream, UINT64_MAX);
}

/* Returns 0 if a writer is in the way. From Linux 6.8 an empty ring reads as 0 too, once any copy
 * of the descriptor has been closed, as by a child process. */
static ssize_t read_ring(struct nd_ftrace_stream *stream, const struct iovec *pages, size_t count)
{
	const ssize_t size = readv(stream->pipe, pages, (int)count);

	if (size < 0)
		return -errno;
	return size > 0 || nd_ftrace_loss_tracker_finds_events(&stream->losses) ? size : -EAGAIN;
}

static void read_pages(struct nd_ftrace_stream *stream)
{
	struct nd_batch *batch = &stream->batch;
	size_t count = MIN(stream->ready_pages ?: SWEEP_READ,
			   stream->group->rings->batch_pages - batch->count);
	struct iovec pages[MAX_READ];

	for (size_t i = 0; i < count; i++)
		pages[i] = (struct iovec){nd_batch_page(batch, batch->count + i), batch->page_size};

	stream->slot->is_reading = true;

	ssize_t size = read_ring(stream, pages, count);
	if (size == 0 || (size < 0 && stream->ready_pages > 0))
		nd_loop_set_timer(stream->base.loop, &stream->retry, PAUSE);
	stream->ready_pages = 0;
	stream->obstructed = false;
	if (size < 0) {
		note_empty_ring(stream, (int)-size);
	} else if (size > 0) {
		count = (size_t)size / batch->page_size;

		const struct nd_page last = *nd_batch_page(batch, batch->count + count - 1);
		stream->absent = false;
		process_pages(stream, count);
		note_progress(stream, &last);
	}
	stream->slot->marked = stream->losses.marked;
	stream->slot->read_until = stream->losses.last_time;
	stream->slot->is_reading = false;
}

static void add_to_chunk(struct nd_ftrace_stream *stream, size_t size)
{
	struct nd_chunk_gauge *gauge = stream->gauge;
	uint64_t total =
		atomic_fetch_add_explicit(&gauge->bytes, size, memory_order_relaxed) + size;

	stream->chunk_bytes += size;
	if ((total >= gauge->limit || stream->chunk_bytes >= gauge->limit_per_cpu) &&
	    !atomic_exchange(&gauge->is_full, true))
		nd_loop_post(gauge->home, &gauge->full);
}

static void hand_over(struct nd_ftrace_stream *stream, struct nd_packet *packet)
{
	struct nd_batch *batch = &stream->batch;

	packet->facts.begin = nd_batch_page(batch, 0)->time;
	packet->facts.end = stream->losses.last_time;
	packet->position = stream->slot->packets++;
	if (!stream->base.sink) /* its history has it next */
		stream->slot->stored_until = packet->facts.end;
	packet->size = batch->count * batch->page_size;
	packet->data = packet->origin = ND_TAKE(batch->bytes);
	batch->count = 0;
	if (stream->gauge)
		add_to_chunk(stream, packet->size);
}

static void record_gap(struct nd_ftrace_stream *stream, uint64_t begin, uint64_t end)
{
	nd_stream_record_loss(&stream->base, &(struct nd_loss){.cause = ND_CAUSE_SWITCHED_OFF,
							       .begin = MIN(begin, end),
							       .end = end});
}

/* Called before the sink, or a snapshot, gets its last packet. A gap is left without an end only
 * when recording ends, because history would keep it for all later snapshots. */
static void settle_losses(struct nd_ftrace_stream *stream)
{
	nd_ftrace_loss_tracker_settle(&stream->losses, stream->chunk_begin);
	stream->slot->unmarked = stream->losses.unmarked;
	if (stream->in_gap)
		record_gap(stream, stream->gap_begin_if_emptied,
			   stream->ending ? UINT64_MAX
					  : nd_ftrace_loss_tracker_now(&stream->losses));
	stream->base.cut = stream->in_gap || stream->failed;
}

static void switch_sink(struct nd_ftrace_stream *stream)
{
	settle_losses(stream);
	nd_stream_switch_sink(&stream->base, ND_TAKE(stream->next_sink));
	stream->gauge = stream->next_gauge;
	stream->chunk_bytes = 0;
	stream->chunk_begin = stream->losses.last_time;
	if (stream->ending)
		nd_stream_request_flush(&stream->base);
}

static void write_history(struct nd_ftrace_stream *stream)
{
	settle_losses(stream);
	nd_stream_write_history(&stream->base, &stream->request);
	stream->request.sink = NULL;
}

/* A sweep for the sink is over, and the sink has all that it found. */
static void end_flush(struct nd_ftrace_stream *stream)
{
	stream->batch_is_due = false;
	if (stream->request.sink && !stream->for_sink.wanted)
		write_history(stream);
	if (stream->next_sink)
		switch_sink(stream);
	if (stream->ending && !stream->for_sink.wanted) {
		settle_losses(stream);
		nd_loop_cancel_timer(stream->base.loop, &stream->retry);
		if (stream->ring_stays)
			nd_history_leave(&stream->base.history);
		nd_stream_end(&stream->base);
	}
}

/* The kernel signals once for each poll, so the watch is made anew each time. */
static void watch_ring(struct nd_ftrace_stream *stream)
{
	struct nd_error ignored; /* sweeps still empty the ring, and try again */

	if (!stream->watch.watched && !stream->absent && !stream->ending && !stream->retry.set)
		nd_loop_watch(stream->base.loop, &stream->watch, stream->pipe, EPOLLIN, &ignored);
}

static bool take(struct nd_stream *base, struct nd_packet *packet)
{
	struct nd_ftrace_stream *stream = stream_of(base);

	if (!stream->is_reading)
		return false;
	for (unsigned reads = 0; !batch_is_ready(stream); reads++) {
		if (stream->batch_is_due)
			end_flush(stream);
		if (base->ending)
			return false;
		if (!has_reading_to_do(stream)) {
			watch_ring(stream);
			return false;
		}
		if (!stream->batch.bytes && stream->free_count == 0)
			return false;
		if (reads == READS_PER_TURN) {
			nd_stream_wake(base);
			return false;
		}
		stream->batch.bytes =
			stream->batch.bytes ?: stream->free_slots[--stream->free_count];
		read_pages(stream);
	}
	hand_over(stream, packet);
	return true;
}

static void release(struct nd_stream *base, struct nd_packet *packet)
{
	struct nd_ftrace_stream *stream = stream_of(base);

	stream->free_slots[stream->free_count++] = packet->origin;
	stream->obstructed = false;
}

/* Its turn has ended with reading left over, and it has not asked for another. */
static enum nd_occupancy occupancy(struct nd_stream *base)
{
	const struct nd_ftrace_stream *stream = stream_of(base);
	bool lacks_slot = (!stream->batch.bytes && stream->free_count == 0) || !base->turn.queued;

	return has_reading_to_do(stream) && lacks_slot ? ND_OCCUPANCY_HIGH : ND_OCCUPANCY_LOW;
}

/* Followers and snapshots do not wait for a blocked sink. Followers get the remaining events
 * late. */
static void obstructed(struct nd_stream *base, enum nd_cause cause)
{
	struct nd_ftrace_stream *stream = stream_of(base);

	stream->losses.obstacle = MAX(stream->losses.obstacle, cause);
	stream->obstructed = true;
	if (stream->request.sink) {
		stream->request.until = 0;
		write_history(stream);
	}
	if (stream->for_followers.wanted) {
		stream->for_followers.wanted = false;
		stream->group->swept(stream->group);
	}
}

static void stored(struct nd_stream *base, const struct nd_packet *packet)
{
	struct nd_ftrace_stream_slot *slot = stream_of(base)->slot;

	slot->stored_until = MAX(slot->stored_until, packet->facts.end);
}

static void dropped(struct nd_stream *base, const struct nd_packet *packet)
{
	stored(base, packet); /* the journal has it */
	nd_batch_owe(&stream_of(base)->batch, UINT64_MAX);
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

static void count_events(struct nd_stream *base, struct nd_packet *packet)
{
	nd_packet_counted(packet, events_in(packet, stream_of(base)->batch.page_size));
}

static void sink_closed(struct nd_stream *base, bool whole)
{
}

static void finished(struct nd_stream *base)
{
	stream_of(base)->group->finished(stream_of(base)->group);
}

static const char *describe(struct nd_stream *base, struct nd_stream_status *status)
{
	struct nd_ftrace_stream *stream = stream_of(base);

	status->cpu = stream->cpu;
	status->ring_size = stream->group->rings->page_count * stream->batch.page_size;

	uint64_t used = nd_ftrace_loss_tracker_update(&stream->losses);
	status->ring_used = MIN(used, status->ring_size);
	return stream->label;
}

static void ring_has_batch(struct nd_watch *watch, uint32_t events)
{
	struct nd_ftrace_stream *stream = ND_CONTAINER_OF(watch, struct nd_ftrace_stream, watch);

	nd_loop_cancel_watch(stream->base.loop, watch);
	stream->ready_pages = stream->group->rings->batch_pages;
	nd_stream_wake(&stream->base);
}

static void try_again(struct nd_timer *timer)
{
	nd_stream_wake(&ND_CONTAINER_OF(timer, struct nd_ftrace_stream, retry)->base);
}

static int open_files(struct nd_ftrace_stream *stream, const struct nd_ftrace_instance *instance,
		      struct nd_error *err)
{
	char file[64];

	snprintf(file, sizeof(file), "per_cpu/cpu%u/trace_pipe_raw", stream->cpu);
	stream->pipe = nd_tracefs_open(instance->handle, file, O_RDONLY | O_NONBLOCK, err);
	if (stream->pipe < 0)
		return err->code;
	snprintf(file, sizeof(file), "per_cpu/cpu%u/stats", stream->cpu);
	stream->losses.stats = nd_tracefs_open(instance->handle, file, O_RDONLY, err);
	return MIN(stream->losses.stats, 0);
}

int nd_ftrace_stream_init(struct nd_ftrace_stream *stream, struct nd_ftrace_group *group,
			  const struct nd_ftrace_instance *instance, unsigned cpu,
			  struct nd_stream_home *home, int memory_node, struct nd_error *err)
{
	static const struct nd_source_ops source = {
		.take = take,
		.release = release,
		.sink_closed = sink_closed,
		.finished = finished,
		.stored = stored,
		.dropped = dropped,
		.count_events = count_events,
		.occupancy = occupancy,
		.obstructed = obstructed,
		.describe = describe,
	};
	const struct nd_ftrace_ring_info *rings = group->rings;

	*stream = (struct nd_ftrace_stream){
		.group = group,
		.cpu = cpu,
		.inherited = CDS_LIST_HEAD_INIT(stream->inherited),
		.pipe = -1,
		.watch.ready = ring_has_batch,
		.retry.expire = try_again,
		.losses = {.stream = &stream->base, .stats = -1},
		.batch = {.page_size = rings->page_size,
			  .capacity = rings->batch_pages + ND_BATCH_SPARE_PAGES},
	};
	snprintf(stream->label, sizeof(stream->label), "ftrace, CPU %u", cpu);
	stream->slot_size = stream->batch.capacity * rings->page_size;
	stream->memory = nd_memory_map(ND_FTRACE_SLOTS * stream->slot_size, memory_node);
	if (!stream->memory)
		return nd_fail(err, -ENOMEM, "making room for the pages of CPU %u", cpu);
	for (size_t slot = ND_FTRACE_SLOTS; slot-- > 0;)
		stream->free_slots[stream->free_count++] =
			stream->memory + slot * stream->slot_size;

	/* One deeper than its slots, so that it has a turn to switch sinks while all are in use. */
	if (nd_stream_init(&stream->base, &source, home, ND_FTRACE_SLOTS + 1, err) < 0)
		return err->code;
	stream->base.may_park = true;
	return open_files(stream, instance, err);
}

void nd_ftrace_stream_deinit(struct nd_ftrace_stream *stream)
{
	nd_closep(&stream->pipe);
	nd_closep(&stream->losses.stats);
	nd_stream_deinit(&stream->base);
	for (struct nd_packet *packet;
	     (packet = ND_FIRST(&stream->inherited, struct nd_packet, link));) {
		cds_list_del(&packet->link);
		nd_inherited_release(packet);
	}
	if (stream->memory)
		munmap(stream->memory, ND_FTRACE_SLOTS * stream->slot_size);
}

void nd_ftrace_stream_start(struct nd_ftrace_stream *stream, bool keeps_history)
{
	struct nd_history *history = &stream->base.history;
	const struct nd_ftrace_stream_slot *slot = stream->slot;

	if (keeps_history) {
		nd_history_open(history, &stream->base.home->histories, nd_slot_owner(slot));
		cds_list_splice(&stream->inherited, &history->inherited);
		CDS_INIT_LIST_HEAD(&stream->inherited);
	}
	stream->losses.marked = slot->marked;
	stream->losses.unmarked = slot->unmarked;
	stream->losses.counted = slot->marked + slot->unmarked;
	stream->losses.last_time = stream->chunk_begin = slot->read_until;
	if (slot->was_started)
		stream->losses.obstacle = ND_CAUSE_RESTART;
	stream->slot->was_started = true;
	nd_stream_start(&stream->base, NULL);
	stream->flushed[0] = stream->flushed[1] = nd_ftrace_loss_tracker_now(&stream->losses);
}

/* Pages leave the ring as they are read, so an engine that is killed takes some with it. */
static void note_what_died(struct nd_ftrace_stream *stream)
{
	struct nd_ftrace_stream_slot *slot = stream->slot;
	const uint64_t end = slot->is_reading ? stream->flushed[0] : slot->read_until;

	if (end <= slot->stored_until)
		return;
	nd_stream_record_loss(&stream->base, &(struct nd_loss){.cause = ND_CAUSE_RESTART,
							       .begin = slot->stored_until,
							       .end = end,
							       .count.packets = 1});
	nd_batch_owe(&stream->batch, UINT64_MAX);
	slot->stored_until = slot->read_until;
	slot->is_reading = false;
}

void nd_ftrace_stream_begin_reading(struct nd_ftrace_stream *stream)
{
	note_what_died(stream);
	stream->is_reading = true;
	nd_stream_wake(&stream->base);
}

void nd_ftrace_stream_flush(struct nd_ftrace_stream *stream, uint64_t now)
{
	if (!stream->for_sink.wanted) {
		stream->for_sink = (struct nd_sweep){true, now};
		stream->short_reads = 0;
	}
	nd_stream_wake(&stream->base);
}

void nd_ftrace_stream_switch(struct nd_ftrace_stream *stream, uint64_t now, struct nd_sink *sink,
			     struct nd_chunk_gauge *gauge)
{
	stream->next_sink = sink;
	stream->next_gauge = gauge;
	if (stream->base.sink)
		nd_ftrace_stream_flush(stream, now);
	else
		switch_sink(stream);
}

void nd_ftrace_stream_write_history(struct nd_ftrace_stream *stream,
				    const struct nd_history_request *request)
{
	stream->request = *request;
	stream->for_sink = (struct nd_sweep){true, request->until};
	nd_stream_wake(&stream->base);
}

bool nd_ftrace_stream_sweep(struct nd_ftrace_stream *stream, uint64_t now)
{
	stream->for_followers = (struct nd_sweep){!stream->obstructed, now};
	if (stream->for_followers.wanted)
		nd_stream_wake(&stream->base);
	return stream->for_followers.wanted;
}

/* The last flush may have found a ring that had just been emptied, so the one before counts. */
void nd_ftrace_stream_open_gap(struct nd_ftrace_stream *stream, const struct nd_ftrace_gap *gap)
{
	const bool has_clock = gap->end < UINT64_MAX;
	struct nd_outlet *outlet;

	stream->in_gap = true;
	stream->gap_begin = has_clock ? gap->begin : stream->flushed[1];
	stream->gap_begin_if_emptied = MIN(stream->gap_begin, stream->flushed[1]);
	stream->base.tally.uncounted_gaps++;
	cds_list_for_each_entry(outlet, &stream->group->outlets, link)
		nd_outlet_note_loss(outlet, stream->index, stream->cpu,
				    &(struct nd_loss){.begin = gap->begin,
						      .end = gap->end,
						      .count.events = UINT64_MAX});
	if (stream->batch.has_gap) /* an earlier one, whose next event has not been read yet */
		return;
	stream->batch.has_gap = true;
	stream->batch.gap_time = has_clock ? gap->end : nd_ftrace_loss_tracker_now(&stream->losses);
}

void nd_ftrace_stream_close_gap(struct nd_ftrace_stream *stream, const struct nd_ftrace_gap *gap)
{
	const uint64_t ring_time = nd_ftrace_loss_tracker_now(&stream->losses);
	const uint64_t end = gap->end < UINT64_MAX ? gap->end : MAX(ring_time, stream->gap_begin);

	stream->in_gap = false;
	record_gap(stream, gap->emptied ? stream->gap_begin_if_emptied : stream->gap_begin, end);

	/* Meanwhile, the ring may have had another clock. */
	stream->batch.gap_time = MIN(stream->batch.gap_time, end);
	if (ring_time > 0)
		stream->losses.last_time = MIN(stream->losses.last_time, ring_time);
}

void nd_ftrace_stream_end(struct nd_ftrace_stream *stream, uint64_t now, bool ring_stays)
{
	stream->ending = true;
	stream->ring_stays = ring_stays;
	stream->short_reads = 0;
	stream->for_sink = (struct nd_sweep){true, ring_stays ? now : UINT64_MAX};
	/* After a start that failed, the events are left for another try. */
	stream->batch_is_due |= !stream->is_reading;
	stream->for_sink.wanted = stream->is_reading;
	stream->is_reading = true;
	nd_loop_cancel_watch(stream->base.loop, &stream->watch);
	nd_stream_set_deadline(&stream->base);
	nd_stream_request_flush(&stream->base);
}
