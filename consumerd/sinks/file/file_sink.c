/* SPDX-License-Identifier: GPL-2.0-only */
/* A file is packets up to `stored`, then writes in flight up to `started`, then allocated zeros up
 * to `extent`. Readers refuse a whole trace for one zero tail or hole, so the file is cut back to
 * `stored` after a failed write, when idle, and before it is reported as settled.
 *
 * Every event ends in advance(), which starts whatever the state then allows. */
#include "consumerd/sinks/file/file_sink.h"

#include "common/clock.h"
#include "common/units.h"
#include "consumerd/sinks/file/chores.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* While a sink has unfinished business, it flushes its index and retries failures this often. */
#define TICK (500 * ND_MILLISECOND)

/* Direct writes that extend a file run one at a time, on a kernel worker. So a busy file is
 * allocated ahead, by about what it receives in two ticks. */
#define BUSY_BYTES_PER_TICK (4 * ND_MIB)
#define MAX_GROWTH (256 * ND_MIB)

#define MAX_JOINED_WRITE ND_MIB
#define MAX_CACHED_BYTES (8 * ND_MIB)

enum {
	INDEX_BATCH = 128,
	INDEX_CAPACITY = 2 * INDEX_BATCH,
};

struct file_sink {
	struct nd_sink sink;
	struct nd_lane *lane;
	void (*gone)(struct nd_file_series *series);
	uint64_t size_limit, count_limit;

	struct nd_trace_file file; /* the worker's, while it does chores in the foreground */
	uint64_t stored, started, extent, evicted;
	uint64_t next_number;
	bool file_wanted;    /* even with no packet for it */
	bool growth_refused; /* until the next tick */

	struct cds_list_head waiting, writing; /* packets, oldest first */
	unsigned writing_count;

	struct nd_job job;
	struct nd_chores chores;
	unsigned chores_owed; /* after a failed write, before any other */

	struct nd_timer tick;
	uint64_t bytes_this_tick, bytes_last_tick;
	bool ticked, idle;

	bool failing;	  /* since the failure was logged */
	bool backing_off; /* until the next tick */
	bool damaged;	  /* something is missing for good */
	bool closing;
	uint64_t unreported_packets, unreported_bytes; /* dropped */

	size_t entry_count;
	struct nd_index_entry entries[INDEX_CAPACITY];
};

static void advance(struct file_sink *sink);

static struct file_sink *file_sink_of(const struct nd_sink *sink)
{
	return ND_CONTAINER_OF(sink, struct file_sink, sink);
}

static struct nd_packet *first_of(struct cds_list_head *packets)
{
	return cds_list_empty(packets) ? NULL
				       : cds_list_first_entry(packets, struct nd_packet, link);
}

static bool has_packets(struct file_sink *sink)
{
	return sink->writing_count > 0 || first_of(&sink->waiting);
}

/* Failures */

static void drop_packet(struct file_sink *sink, struct nd_packet *packet)
{
	sink->damaged = true;
	sink->unreported_packets++;
	sink->unreported_bytes += packet->size;
	cds_list_del(&packet->link);
	nd_packet_done(packet, false);
}

static void report_dropped_packets(struct file_sink *sink)
{
	if (sink->unreported_packets > 0)
		nd_file_series_log(sink->file.series, LOG_ERR,
				   "lost %" PRIu64 " packet%s (%s) that could not be written",
				   sink->unreported_packets,
				   sink->unreported_packets == 1 ? "" : "s",
				   nd_size_format(sink->unreported_bytes).text);
	sink->unreported_packets = sink->unreported_bytes = 0;
}

static void back_off(struct file_sink *sink, const struct nd_error *err)
{
	if (!sink->failing)
		nd_file_series_log(sink->file.series, LOG_ERR, "%s", err->text);
	sink->failing = true;
	sink->backing_off = true;
}

static void cannot_store(struct file_sink *sink, const struct nd_error *err)
{
	back_off(sink, err);
	while (sink->sink.hurried && first_of(&sink->waiting))
		drop_packet(sink, first_of(&sink->waiting));
}

/* The writes behind the failed one are made again too, as the file is cut back. */
static void recover_from_write(struct file_sink *sink, struct nd_packet *packet, int code)
{
	unsigned joined = packet->joined;
	struct nd_error err;

	cds_list_splice(&sink->writing, &sink->waiting);
	CDS_INIT_LIST_HEAD(&sink->writing);
	sink->writing_count = 0;
	sink->started = sink->stored;
	sink->chores_owed |= ND_CHORE_TRIM;

	if (code == -EINVAL && sink->file.direct) {
		sink->chores_owed |= ND_CHORE_UNDIRECT;
	} else if (code == -EFAULT) { /* the ring's file was truncated: these bytes are gone */
		while (joined-- > 0)
			drop_packet(sink, first_of(&sink->waiting));
	} else {
		nd_fail(&err, code, "writing a packet");
		cannot_store(sink, &err);
	}
}

/* Writing */

static void store_packet(struct file_sink *sink, struct nd_packet *packet)
{
	if (sink->file.series->indexed)
		sink->entries[sink->entry_count++] = nd_index_entry(packet, sink->stored);
	sink->stored += packet->size;
	sink->bytes_this_tick += packet->size;
	sink->idle = false;
	if (sink->failing)
		nd_file_series_log(sink->file.series, LOG_INFO, "writing again");
	sink->failing = false;

	sink->writing_count--;
	cds_list_del(&packet->link);
	nd_packet_done(packet, true);
}

static bool all_writes_ended(struct file_sink *sink)
{
	struct nd_packet *packet;

	cds_list_for_each_entry(packet, &sink->writing, link)
		if (packet->joined > 0 && !packet->write_ended)
			return false;
	return true;
}

/* In order: a packet counts as stored only once all before it are. */
static void collect_writes(struct file_sink *sink)
{
	struct nd_packet *packet;

	while ((packet = first_of(&sink->writing)) && packet->write_ended) {
		if (packet->write.result <= 0) {
			if (all_writes_ended(sink))
				recover_from_write(sink, packet, (int)packet->write.result ?: -EIO);
			return;
		}
		for (unsigned left = packet->joined; left > 0; left--)
			store_packet(sink, first_of(&sink->writing));
	}
}

static void write_ended(struct nd_write *write)
{
	struct nd_packet *packet = ND_CONTAINER_OF(write, struct nd_packet, write);
	struct file_sink *sink = file_sink_of(packet->sink);

	if (write->result > 0 && (size_t)write->result < write->size) {
		/* Writing the rest either finishes the job or tells why it stopped. */
		write->data = (const char *)write->data + write->result;
		write->offset += (uint64_t)write->result;
		write->size -= (size_t)write->result;
		nd_lane_write(sink->lane, write);
		return;
	}
	packet->write_ended = true;
	collect_writes(sink);
	advance(sink);
}

static bool needs_new_file(const struct file_sink *sink, const struct nd_packet *packet)
{
	return sink->started > 0 &&
	       (packet->restarts ||
		(sink->size_limit > 0 && sink->started + packet->size > sink->size_limit));
}

/* The next waiting packet, if it can be written to the open file now. */
static struct nd_packet *writable_packet(struct file_sink *sink)
{
	struct nd_packet *packet = first_of(&sink->waiting);

	if (!packet || needs_new_file(sink, packet) ||
	    sink->entry_count + sink->writing_count >= INDEX_CAPACITY)
		return NULL;
	return packet;
}

static void add_to_write(struct file_sink *sink, struct nd_packet *leader, struct nd_packet *packet)
{
	cds_list_del(&packet->link);
	cds_list_add_tail(&packet->link, &sink->writing);
	sink->writing_count++;
	sink->started += packet->size;
	packet->joined = 0;
	packet->write_ended = false;
	leader->joined++;
	leader->write.unhurried = packet->roomy && !sink->sink.hurried && sink->size_limit == 0;
	leader->write.size += packet->size;
}

/* Small packets that lie back to back in memory share a write. */
static void start_write(struct file_sink *sink, struct nd_packet *leader)
{
	struct nd_write *write = &leader->write;
	struct nd_packet *packet = leader;

	*write = (struct nd_write){
		.fd = sink->file.data,
		.data = leader->data,
		.offset = sink->started,
		.ended = write_ended,
	};
	do
		add_to_write(sink, leader, packet);
	while ((packet = writable_packet(sink)) && packet->data == leader->data + write->size &&
	       write->size + packet->size <= MAX_JOINED_WRITE);

	sink->extent = MAX(sink->extent, sink->started);
	nd_lane_write(sink->lane, write);
}

static bool may_try(const struct file_sink *sink)
{
	return !sink->backing_off || sink->sink.hurried;
}

static void start_writes(struct file_sink *sink)
{
	const struct nd_packet *oldest = first_of(&sink->writing);
	bool write_failed = oldest && oldest->write_ended;
	struct nd_packet *packet;

	if (sink->file.data < 0 || write_failed || sink->chores_owed || !may_try(sink))
		return;
	while ((packet = writable_packet(sink)))
		start_write(sink, packet);
}

/* Chores */

static uint64_t growth_target(const struct file_sink *sink)
{
	uint64_t rate = MAX(sink->bytes_this_tick, sink->bytes_last_tick);
	uint64_t step = MIN(2 * MAX(rate, BUSY_BYTES_PER_TICK), MAX_GROWTH);
	bool busy = rate >= BUSY_BYTES_PER_TICK || sink->writing_count > 1;

	if (!busy || sink->writing_count == 0 || sink->sink.hurried || !sink->file.direct ||
	    sink->growth_refused || sink->failing || sink->extent - sink->started >= step / 2)
		return 0;
	return MIN(sink->started + step, sink->size_limit ?: UINT64_MAX);
}

static unsigned chores_for_open_file(struct file_sink *sink)
{
	const struct nd_packet *next = first_of(&sink->waiting);
	bool done_for_now = !has_packets(sink) && (sink->sink.hurried || sink->idle);
	bool file_ends =
		sink->writing_count == 0 && (next ? needs_new_file(sink, next) : sink->closing);
	bool due = file_ends || done_for_now || sink->ticked;
	bool cached = sink->file.bypass_cache && !sink->file.direct;
	unsigned chores = sink->chores_owed;

	if ((file_ends || done_for_now) && sink->extent > sink->stored)
		chores |= ND_CHORE_TRIM;
	if (may_try(sink) && sink->entry_count >= (due ? 1 : INDEX_BATCH))
		chores |= ND_CHORE_INDEX;
	if (cached && sink->stored - sink->evicted >= (due ? 1 : MAX_CACHED_BYTES))
		chores |= ND_CHORE_EVICT;
	if (file_ends && may_try(sink))
		chores |= ND_CHORE_CLOSE | (next ? ND_CHORE_OPEN : 0);
	if (growth_target(sink) > sink->extent)
		chores |= ND_CHORE_GROW;
	return chores;
}

static unsigned chores_needed(struct file_sink *sink)
{
	if (sink->file.data >= 0)
		return chores_for_open_file(sink);
	return sink->file_wanted || (has_packets(sink) && may_try(sink)) ? ND_CHORE_OPEN : 0;
}

static void start_chores(struct file_sink *sink)
{
	unsigned wanted = chores_needed(sink);
	struct nd_chores *chores = &sink->chores;

	sink->ticked = false;
	if (!wanted)
		return;
	*chores = (struct nd_chores){
		.wanted = wanted,
		.stored = sink->stored,
		.entries = sink->entries,
		.entry_count = sink->entry_count,
		.last_try = sink->sink.hurried || (wanted & ND_CHORE_CLOSE),
		.next_number = sink->next_number,
		.grow_from = sink->extent,
		.grow_to = growth_target(sink),
	};
	if (wanted & ND_CHORE_GROW)
		sink->extent = chores->grow_to; /* a failure may leave part of it, too */
	sink->chores_owed = 0;
	sink->file_wanted = false;
	nd_lane_run(sink->lane, &sink->job, nd_lane_loop(sink->lane));
}

static void do_chores(struct nd_job *job)
{
	struct file_sink *sink = ND_CONTAINER_OF(job, struct file_sink, job);

	nd_chores_do(&sink->chores, &sink->file);
}

static void forget_indexed_entries(struct file_sink *sink)
{
	size_t count = sink->chores.entry_count;

	sink->entry_count -= count;
	memmove(sink->entries, sink->entries + count, sink->entry_count * sizeof(*sink->entries));
}

static void note_new_file(struct file_sink *sink)
{
	if (sink->size_limit > 0)
		sink->next_number = (sink->next_number + 1) % (sink->count_limit ?: UINT64_MAX);
}

static void note_failed_chores(struct file_sink *sink, const struct nd_chores *chores)
{
	if (chores->failed & ND_CHORE_GROW)
		sink->growth_refused = true;
	if (chores->failed & (ND_CHORE_TRIM | ND_CHORE_EVICT | ND_CHORE_CLOSE))
		sink->damaged = true;

	if (chores->failed & ND_CHORE_OPEN)
		cannot_store(sink, &chores->error);
	else if (chores->failed & ~(unsigned)ND_CHORE_GROW)
		back_off(sink, &chores->error);
}

static void chores_done(struct nd_task *task)
{
	struct file_sink *sink = ND_CONTAINER_OF(task, struct file_sink, job.done);
	struct nd_chores *chores = &sink->chores;
	unsigned succeeded = chores->wanted & ~chores->failed;

	if (chores->wanted & ND_CHORE_TRIM)
		sink->extent = sink->stored;
	if (succeeded & ND_CHORE_INDEX)
		forget_indexed_entries(sink);
	if (chores->wanted & ND_CHORE_EVICT)
		sink->evicted = chores->stored;
	if (chores->wanted & ND_CHORE_CLOSE)
		sink->stored = sink->started = sink->extent = sink->evicted = 0;
	if (succeeded & ND_CHORE_OPEN)
		note_new_file(sink);
	note_failed_chores(sink, chores);

	chores->wanted = 0;
	advance(sink);
}

/* The sink as a whole */

static bool file_sink_settled(const struct nd_sink *base)
{
	struct file_sink *sink = file_sink_of(base);

	return !has_packets(sink) && !sink->chores.wanted && sink->entry_count == 0 &&
	       sink->extent == sink->stored;
}

static void tick(struct nd_timer *timer)
{
	struct file_sink *sink = ND_CONTAINER_OF(timer, struct file_sink, tick);

	sink->ticked = true;
	sink->idle = sink->bytes_this_tick == 0;
	sink->bytes_last_tick = sink->bytes_this_tick;
	sink->bytes_this_tick = 0;
	sink->backing_off = sink->growth_refused = false;
	report_dropped_packets(sink);
	advance(sink);
}

static void file_sink_abandon(struct nd_sink *base)
{
	struct file_sink *sink = file_sink_of(base);

	sink->gone(sink->file.series);
	free(sink);
}

static void finish(struct file_sink *sink)
{
	nd_loop_cancel_timer(nd_lane_loop(sink->lane), &sink->tick);
	nd_sink_closed(&sink->sink, !sink->damaged && !sink->failing);
	file_sink_abandon(&sink->sink);
}

static void advance(struct file_sink *sink)
{
	if (sink->chores.wanted & ~(unsigned)ND_CHORES_IN_BACKGROUND)
		return;
	start_writes(sink);
	if (!sink->chores.wanted)
		start_chores(sink);

	bool settled = file_sink_settled(&sink->sink);
	if (settled)
		report_dropped_packets(sink);
	if (settled && sink->closing)
		finish(sink);
	else if (!sink->tick.set && (!settled || sink->bytes_this_tick > 0))
		nd_loop_set_tick(nd_lane_loop(sink->lane), &sink->tick, TICK);
}

static void file_sink_advance(struct nd_sink *base)
{
	advance(file_sink_of(base));
}

static void file_sink_queue(struct nd_sink *base, struct nd_packet *packet)
{
	packet->sink = base;
	cds_list_add_tail(&packet->link, &file_sink_of(base)->waiting);
}

static void file_sink_close(struct nd_sink *base)
{
	file_sink_of(base)->closing = true;
	file_sink_advance(base);
}

struct nd_sink *nd_file_sink_new(struct nd_file_series *series, struct nd_lane *lane,
				 const struct nd_sink_request *request,
				 void (*gone)(struct nd_file_series *series))
{
	static const struct nd_sink_ops ops = {
		.start = file_sink_advance,
		.queue = file_sink_queue,
		.commit = file_sink_advance,
		.settled = file_sink_settled,
		.close = file_sink_close,
		.abandon = file_sink_abandon,
	};
	struct file_sink *sink = malloc(sizeof(*sink));

	if (!sink)
		return NULL;
	memset(sink, 0,
	       offsetof(struct file_sink, entries)); /* an idle stream never touches those */
	sink->sink.ops = &ops;
	sink->lane = lane;
	sink->gone = gone;
	sink->size_limit = request->file_size_limit;
	sink->count_limit = request->file_count_limit;
	sink->file = (struct nd_trace_file){
		.series = series,
		.data = -1,
		.index = -1,
		.bypass_cache = request->content != ND_CONTENT_METADATA,
	};
	sink->file_wanted = true;
	CDS_INIT_LIST_HEAD(&sink->waiting);
	CDS_INIT_LIST_HEAD(&sink->writing);
	sink->job.work = do_chores;
	sink->job.done.run = chores_done;
	sink->tick.expire = tick;
	return &sink->sink;
}
