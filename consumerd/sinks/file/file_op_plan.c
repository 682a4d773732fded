/* SPDX-License-Identifier: GPL-2.0-only */
/* Which file operations a file sink needs, and what their results mean for it. */
#include "common/units.h"
#include "consumerd/sinks/file/state.h"

#include <string.h>

/* A write is cheaper into blocks that are allocated already. So a busy file is allocated ahead,
 * past its end, by about what it receives in two ticks. */
#define BUSY_BYTES_PER_TICK (4 * ND_MIB)
#define MAX_GROWTH (256 * ND_MIB)

#define MAX_CACHED_BYTES (8 * ND_MIB)

static uint64_t growth_target(const struct nd_file_sink *sink)
{
	uint64_t rate = MAX(sink->bytes_this_tick, sink->bytes_last_tick);
	uint64_t step = MIN(2 * rate, MAX_GROWTH);
	bool nearly_done = sink->sink.flush_requested && !sink->writes_from_reserve;

	if (rate < BUSY_BYTES_PER_TICK || sink->writing_count == 0 || nearly_done ||
	    !sink->file.direct || sink->file.series->region.size > 0 || sink->growth_refused ||
	    nd_file_sink_is_failing(sink) || sink->extent - sink->started >= step / 2)
		return 0;
	return MIN(sink->started + step, sink->policy.size_limit ?: UINT64_MAX);
}

static bool file_ends(struct nd_file_sink *sink)
{
	const struct nd_packet *next = nd_first_packet(&sink->waiting);

	if (sink->writing_count > 0 || sink->unrecorded_packets > 0)
		return false;
	return sink->move.series ||
	       (next ? nd_file_sink_needs_new_file(sink, next) : sink->phase != ND_FILE_OPEN);
}

static bool is_done_for_now(struct nd_file_sink *sink)
{
	return !nd_file_sink_has_packets(sink) && (sink->sink.flush_requested || sink->idle);
}

/* A file that is left behind is trimmed before it is closed, so that it can still be rescued. */
static unsigned file_ops_to_end_file(struct nd_file_sink *sink, unsigned others)
{
	if (sink->move.series)
		return others & ND_FILE_OP_TRIM ? 0 : ND_FILE_OP_CLOSE;
	if (!nd_file_sink_may_try(sink))
		return 0;
	return ND_FILE_OP_CLOSE | (sink->trim_failed ? ND_FILE_OP_TRIM : 0) |
	       (nd_first_packet(&sink->waiting) ? ND_FILE_OP_OPEN : 0);
}

static unsigned file_ops_for_open_file(struct nd_file_sink *sink)
{
	bool ends = file_ends(sink), resting = is_done_for_now(sink);
	bool due = ends || resting || sink->ticked;
	bool cached = sink->file.write_back || (sink->file.bypass_cache && !sink->file.direct);
	unsigned ops = sink->file_ops_owed;

	if (((ends || resting) && sink->extent > sink->stored) ||
	    (resting && sink->ticked && sink->trim_failed))
		ops |= ND_FILE_OP_TRIM;
	if (nd_file_sink_may_try(sink) && sink->entry_count >= (due ? 1 : ND_INDEX_BATCH))
		ops |= ND_FILE_OP_INDEX;
	if (cached && sink->stored - sink->evicted >= (due ? 1 : MAX_CACHED_BYTES))
		ops |= ND_FILE_OP_EVICT;
	if (growth_target(sink) > sink->extent)
		ops |= ND_FILE_OP_GROW;
	return ends ? ops | file_ops_to_end_file(sink, ops) : ops;
}

static bool journal_is_due(struct nd_file_sink *sink)
{
	if (!nd_file_sink_owes_journal(sink))
		return false;
	return sink->ticked || (is_done_for_now(sink) && !sink->journal_stuck);
}

static unsigned file_ops_needed(struct nd_file_sink *sink)
{
	unsigned ops = journal_is_due(sink) ? ND_FILE_OP_JOURNAL : 0;

	if (sink->file.data >= 0)
		ops |= file_ops_for_open_file(sink);
	else if ((sink->file_ops_owed & ND_FILE_OP_OPEN) ||
		 (nd_file_sink_has_packets(sink) && nd_file_sink_may_try(sink)))
		return ops | ND_FILE_OP_OPEN;

	if (sink->phase != ND_FILE_CLOSING || !sink->policy.has_events ||
	    nd_file_sink_has_packets(sink) ||
	    (sink->file.data >= 0 && (sink->move.series || !(ops & ND_FILE_OP_CLOSE))) ||
	    sink->rescues > 0 || sink->unrecorded_packets > 0)
		return ops;
	return ops | ND_FILE_OP_END | (nd_journal_has_news(sink->journal) ? ND_FILE_OP_JOURNAL : 0);
}

static struct nd_ending ending_of(const struct nd_file_sink *sink)
{
	struct nd_ending ending = sink->ending;

	ending.cut |= sink->sink.cut || (sink->damage & ND_FILE_LOST_BYTES) ||
		      nd_file_sink_is_broken(sink);
	return ending;
}

static void forget_indexed_entries(struct nd_file_sink *sink)
{
	size_t count = sink->file_ops.entry_count;

	sink->entry_count -= count;
	memmove(sink->entries, sink->entries + count, sink->entry_count * sizeof(*sink->entries));
}

static void note_closed_file(struct nd_file_sink *sink)
{
	if (sink->trim_failed)
		sink->damage |= ND_FILE_LEFT_TORN;
	sink->trim_failed = false;
	sink->stored = sink->started = sink->extent = sink->evicted = 0;
}

void nd_file_sink_note_new_file(struct nd_file_sink *sink)
{
	sink->sink.needs_stable_bytes = sink->file.needs_stable_bytes;
	if (sink->policy.size_limit > 0)
		sink->next_number =
			(sink->next_number + 1) % (sink->policy.count_limit ?: UINT64_MAX);
}

static void note_failures(struct nd_file_sink *sink, const struct nd_file_ops *ops)
{
	if (ops->failed & ND_FILE_OP_GROW)
		sink->growth_refused = true;
	if (ops->failed & (ND_FILE_OP_EVICT | ND_FILE_OP_CLOSE))
		sink->damage |= ND_FILE_LOST_BYTES;

	if (ops->failed & (ND_FILE_OP_OPEN | ND_FILE_OP_SYNC))
		nd_file_sink_cannot_store(sink, &ops->error);
	else if (ops->failed & ~(unsigned)(ND_FILE_OP_GROW | ND_FILE_OP_END |
					   (sink->durability ? 0 : ND_FILE_OP_JOURNAL)))
		nd_file_sink_back_off(sink, &ops->error);
}

static void file_ops_done(struct nd_task *task)
{
	struct nd_file_sink *sink = ND_CONTAINER_OF(task, struct nd_file_sink, job.done);
	struct nd_file_ops *ops = &sink->file_ops;
	unsigned succeeded = ops->wanted & ~ops->failed;

	if (ops->wanted & ND_FILE_OP_TRIM) {
		sink->extent = sink->stored;
		sink->trim_failed = ops->failed & ND_FILE_OP_TRIM;
	}
	if ((succeeded & ND_FILE_OP_INDEX) ||
	    (sink->durability && (ops->wanted & ND_FILE_OP_INDEX)))
		forget_indexed_entries(sink);
	if (ops->wanted & ND_FILE_OP_EVICT)
		sink->evicted = ops->stored;
	if ((succeeded & ND_FILE_OP_JOURNAL) || ops->ending_has_entries)
		nd_journal_forget_batch(sink->journal);
	if (ops->wanted & ND_FILE_OP_JOURNAL)
		sink->journal_stuck = ops->failed & ND_FILE_OP_JOURNAL;
	if (ops->wanted & ND_FILE_OP_END)
		nd_file_sink_note(sink, ND_FILE_WROTE_ENDING);
	if (succeeded & ND_FILE_OP_SYNC)
		nd_file_sink_note_sync(sink);
	if (ops->wanted & ND_FILE_OP_CLOSE)
		note_closed_file(sink);
	if (succeeded & ND_FILE_OP_OPEN)
		nd_file_sink_note_new_file(sink);
	if (ops->wanted & (ND_FILE_OP_TRIM | ND_FILE_OP_OPEN))
		sink->slot->writing_until = 0;
	note_failures(sink, ops);
	ops->wanted = 0;
	nd_file_sink_save(sink);
	nd_file_sink_advance(sink);
}

static void do_file_ops(struct nd_job *job)
{
	struct nd_file_sink *sink = ND_CONTAINER_OF(job, struct nd_file_sink, job);

	nd_file_ops_do(&sink->file_ops, &sink->file);
	sink->slot->has_file_ops = false;
}

void nd_file_sink_start_file_ops(struct nd_file_sink *sink)
{
	unsigned wanted = nd_file_sink_add_sync(sink, file_ops_needed(sink));

	sink->ticked = false;
	if (!wanted)
		return;
	if ((wanted & ND_FILE_OP_CLOSE) && sink->entry_count > 0)
		wanted |= ND_FILE_OP_INDEX;
	sink->file_ops = (struct nd_file_ops){
		.wanted = wanted,
		.stored = sink->stored,
		.entries = sink->entries,
		.entry_count = sink->entry_count,
		.last_try = sink->sink.gives_up || (wanted & ND_FILE_OP_CLOSE) ||
			    (sink->sink.flush_requested && !nd_file_sink_has_packets(sink)),
		.ending = ending_of(sink),
		.keeps_mark = sink->damage & ND_FILE_LEFT_TORN,
		.replaces_earlier = sink->policy.count_limit > 0 ? sink->moves : 0,
		.next_number = sink->next_number,
		.grow_from = sink->extent,
		.grow_to = growth_target(sink),
		.journal = sink->journal,
		.journal_series = sink->first_series,
		.durability = sink->durability,
	};
	if (wanted & ND_FILE_OP_GROW)
		sink->extent = sink->file_ops.grow_to; /* a failure may leave part of it, too */
	if (wanted & ND_FILE_OP_JOURNAL)
		nd_journal_prepare_batch(sink->journal);
	if ((wanted & ND_FILE_OP_CLOSE) && sink->move.series && sink->trim_failed)
		nd_file_sink_rescue(sink);
	sink->file_ops_owed = 0;
	if (wanted & ND_FILE_OP_OPEN)
		nd_file_series_note_file(sink->first_series, sink->moves, sink->next_number);
	sink->slot->has_file_ops = true;
	sink->job.work = do_file_ops;
	sink->job.done.run = file_ops_done;
	nd_disk_queue_run(sink->place.disk_queue, &sink->job, sink->loop);
}
