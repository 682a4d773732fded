/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/report.h"

#include "common/clock.h"
#include "consumerd/tools/report/pace.h"
#include "consumerd/tools/trace/survey/recording.h"
#include "consumerd/tools/trace/survey/survey.h"

/* Gaps of one cause that are closer than this are merged. */
#define MERGE_DISTANCE (100 * ND_MILLISECOND)

struct account {
	const struct nd_report *report;
	struct nd_report_stream *stream;
	struct nd_pace pace;
	const struct nd_report_file *file; /* of the previous packet */
	uint64_t sequence, discarded, end;
	struct nd_loss_count largest_step;

	/* What the packets show to be missing, in order of time: within the files, and outside. */
	struct nd_losses steps, outside;
};

static int by_time(const void *first, const void *second)
{
	const struct nd_loss *a = first, *b = second;

	return ND_COMPARE(a->begin, b->begin) ?: ND_COMPARE(a->end, b->end) ?:
	       ND_COMPARE(a->cause, b->cause);
}

/* Overlapping snapshots each record the same salvaged packet or ftrace gap. Keeps one. */
static void drop_repeats(struct nd_report_stream *stream)
{
	struct nd_loss *items = stream->gaps.items;
	size_t kept = 0;

	for (ND_EACH(gap, &stream->gaps)) {
		bool may_repeat = stream->files->folder->metadata.ftrace ||
				  (gap->cause == ND_CAUSE_KILLED_WRITER && gap->count.events == 0);

		if (kept == 0 || !may_repeat || by_time(&items[kept - 1], gap) != 0 ||
		    items[kept - 1].count.events != gap->count.events ||
		    items[kept - 1].count.packets != gap->count.packets)
			items[kept++] = *gap;
	}
	stream->gaps.count = kept;
}

static void add_scanned(struct nd_report_stream *stream, const struct nd_scanned_pages *scanned)
{
	for (ND_EACH(gap, &scanned->gaps))
		*nd_list_add(&stream->gaps) = *gap;
	if (scanned->events > 0)
		stream->event_size = (double)scanned->event_bytes / (double)scanned->events;
}

static void add_ending(struct nd_report_stream *stream, const struct nd_part_ending *ending)
{
	if (ending->ended == ND_ENDED_CUT &&
	    (stream->ended != ND_ENDED_CUT || ending->since - 1 < stream->cut_since - 1)) {
		stream->cut_since = ending->since; /* the earliest that is known */
		stream->cut_why = ending->why;
	}
	stream->ended = MAX(stream->ended, ending->ended);
}

static void read_records(struct nd_report *report, struct nd_report_stream *stream)
{
	for (const struct nd_report_file *file = stream->files;
	     file < stream->files + stream->file_count; file++) {
		nd_journals_read(report, stream, file);
		add_ending(stream, &file->ending);
		if (file->pages.scanned)
			add_scanned(stream, file->pages.scanned);
	}
	nd_stream_order_incidents(stream);
	nd_list_sort(&stream->gaps, by_time);
	drop_repeats(stream);

	/* ftrace's packets have no counter. */
	if (stream->files->folder->metadata.ftrace)
		for (ND_EACH(gap, &stream->gaps))
			nd_list_add(&stream->overflows)->loss = *gap;
}

static bool absorb(struct nd_loss *gap, const struct nd_loss *later)
{
	if (gap->cause != later->cause || later->begin > nd_sum(gap->end, MERGE_DISTANCE) ||
	    nd_any_loss(gap->count) != nd_any_loss(later->count))
		return false;
	gap->end = MAX(gap->end, later->end);
	nd_add_loss(&gap->count, later->count);
	gap->decoded.packets = nd_sum(gap->decoded.packets, later->decoded.packets);
	gap->decoded.events = nd_sum(gap->decoded.events, later->decoded.events);
	return true;
}

static bool could_be_full(const struct nd_report_stream *stream,
			  const struct nd_report_packet *packet)
{
	/* ftrace loses its oldest events, so a gap can precede every packet. */
	return stream->files->folder->metadata.ftrace ||
	       packet->sequence + 1 >= MAX(stream->subbuf_count, 2);
}

static void note_evidence(struct account *account, const struct nd_report_packet *packet,
			  struct nd_loss_count step)
{
	struct nd_report_stream *stream = account->stream;
	struct nd_loss_count *largest = &account->largest_step;

	if (!could_be_full(stream, packet))
		return;
	if (step.events > 0 && stream->packets_to_first_loss == 0)
		stream->packets_to_first_loss = packet->sequence + 1;
	if ((ND_COMPARE(step.events, largest->events)
		     ?: ND_COMPARE(step.packets, largest->packets)) > 0) {
		*largest = step;
		stream->onset = nd_pace_onset(&account->pace);
	}
}

/* What is missing between the previous packet and the end of this one. */
static struct nd_loss step_to(const struct account *account, const struct nd_report_file *file,
			      const struct nd_report_packet *packet)
{
	struct nd_loss step = {.cause = ND_CAUSE_UNKNOWN, .begin = account->end};
	uint64_t rise = packet->discarded - account->discarded;

	/* Racing writers can make the count step back; a narrow one also wraps round. */
	if (file->folder->metadata.narrow_counter && account->file)
		step.count.events = (int32_t)rise > 0 ? (uint32_t)rise : 0;
	else
		step.count.events = packet->discarded > account->discarded ? rise : 0;
	step.count.packets = packet->sequence - account->sequence;
	step.end = MAX(step.begin, step.count.events > 0 ? packet->end : packet->begin);
	return step;
}

/* Packets can be absent without being lost: before the first file, between snapshots, in a chunk
 * that was taken away, or in a file that cannot be read. */
static bool follows_a_break(const struct account *account, const struct nd_report_file *file,
			    const struct nd_report_packet *packet)
{
	if (packet->sequence == account->sequence || account->file == file)
		return false;
	return !account->file || account->file->folder != file->folder ||
	       account->report->incomplete;
}

static void note_step(struct account *account, const struct nd_report_file *file,
		      const struct nd_report_packet *packet)
{
	struct nd_loss step = step_to(account, file, packet);
	bool outside = follows_a_break(account, file, packet);

	if (!nd_any_loss(step.count))
		return;
	if (step.count.events > 0)
		account->discarded = packet->discarded;
	if (!outside)
		note_evidence(account, packet, step.count);
	if (!account->file && !outside)
		step.begin = packet->begin;

	struct nd_losses *list = outside ? &account->outside : &account->steps;
	*nd_list_add(list) = step;
	if (!outside)
		*nd_list_add(&account->stream->overflows) =
			(struct nd_report_overflow){step, account->stream->bytes};
}

static void note_packet(void *context, const struct nd_report_file *file,
			const struct nd_report_packet *packet)
{
	struct account *account = context;
	struct nd_report_stream *stream = account->stream;

	nd_pace_note(&account->pace, file, packet);
	note_step(account, file, packet);
	if (!could_be_full(stream, packet))
		stream->unfilled_until = packet->end;
	stream->begin = MIN(stream->begin, packet->begin);
	stream->end = MAX(stream->end, packet->end);
	stream->packets++;
	stream->bytes += packet->size;
	stream->largest_packet = MAX(stream->largest_packet, packet->size);
	account->file = file;
	account->sequence = packet->sequence + 1;
	account->end = MAX(account->end, packet->end);
}

/* A loss that no journal explains becomes a gap of unknown cause. */
static void add_unexplained(struct account *account)
{
	struct nd_report_stream *stream = account->stream;

	nd_reconcile(stream, &account->steps, &account->outside);
	for (ND_EACH(step, &account->steps))
		if (nd_any_loss(step->count))
			*nd_list_add(&stream->gaps) = *step;
	for (ND_EACH(step, &account->outside))
		nd_add_loss(&stream->outside, step->count);
}

static void total_gaps(struct nd_report_stream *stream, uint64_t first_packet)
{
	uint64_t clock_zero = nd_trace_time(&stream->files->folder->metadata, 0);
	size_t count = stream->gaps.count;

	nd_list_sort(&stream->gaps, by_time);
	stream->gaps.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct nd_loss gap = stream->gaps.items[i], *kept = stream->gaps.items;

		/* A loss before a stream's first packet begins at 0 on the trace's clock. */
		if (gap.begin == clock_zero && first_packet != UINT64_MAX)
			gap.begin = MIN(first_packet, gap.end);

		if (stream->gaps.count == 0 || !absorb(&kept[stream->gaps.count - 1], &gap))
			kept[stream->gaps.count++] = gap;
		stream->begin = MIN(stream->begin, gap.begin);
		stream->end = MAX(stream->end, gap.end == ND_OPEN_END ? gap.begin : gap.end);
	}
	for (ND_EACH(gap, &stream->gaps))
		nd_add_total(&stream->lost, nd_gap_total(gap));
}

void nd_stream_account(struct nd_report *report, struct nd_report_stream *stream,
		       uint64_t channel_begin)
{
	struct account account = {.report = report, .stream = stream};

	stream->begin = UINT64_MAX;
	read_records(report, stream);
	if (report->depth == ND_REPORT_FULL || !stream->files->folder->metadata.ftrace)
		nd_stream_walk(stream, report, note_packet, &account);
	add_unexplained(&account);
	total_gaps(stream, stream->packets > 0 ? stream->begin : channel_begin);
	stream->begin = MIN(stream->begin, stream->end);
	stream->burst = account.pace.burst;
	/* Only a journal tells of a loss that no packet follows. */
	if (!nd_any_loss(account.largest_step))
		stream->onset = nd_pace_onset(&account.pace);
	free(account.steps.items);
	free(account.outside.items);
}
