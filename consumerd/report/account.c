/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/account.h"

#include "common/clock.h"
#include "consumerd/report/incidents.h"
#include "consumerd/report/journal.h"
#include "consumerd/report/pace.h"
#include "consumerd/report/walk.h"

/* Gaps of one cause that are closer than this are told as one. */
#define MERGE_DISTANCE (100 * ND_MILLISECOND)

struct account {
	const struct nd_report *report;
	struct nd_report_stream *stream;
	struct nd_pace pace;
	const struct nd_report_file *file; /* of the previous packet */
	uint64_t sequence, discarded, end;
	struct nd_loss_count largest_step;

	/* The journals' losses, less what packets have shown of them so far. */
	ND_LIST(struct nd_loss) unseen;
	size_t first_unseen;
};

static int by_time(const void *first, const void *second)
{
	const struct nd_loss *a = first, *b = second;

	return ND_COMPARE(a->begin, b->begin) ?: ND_COMPARE(a->end, b->end) ?:
	       ND_COMPARE(a->cause, b->cause);
}

/* Each snapshot that has a salvaged packet tells of its loss again. */
static void drop_repeats(struct nd_report_stream *stream)
{
	struct nd_loss *items = stream->gaps.items;
	size_t kept = 0;

	for (ND_EACH(gap, &stream->gaps))
		if (kept == 0 || gap->cause != ND_CAUSE_KILLED_WRITER || gap->count.events > 0 ||
		    by_time(&items[kept - 1], gap) != 0 ||
		    items[kept - 1].count.packets != gap->count.packets)
			items[kept++] = *gap;
	stream->gaps.count = kept;
}

static void read_journals(struct nd_report *report, struct account *account)
{
	struct nd_report_stream *stream = account->stream;

	for (size_t i = 0; i < stream->file_count && stream->files[i].is_journal; i++)
		nd_journal_read(report, stream, &stream->files[i]);
	nd_stream_order_incidents(stream);

	nd_list_sort(&stream->gaps, by_time);
	drop_repeats(stream);
	for (ND_EACH(gap, &stream->gaps)) {
		struct nd_loss *unseen = nd_list_add(&account->unseen);

		*unseen = *gap;
		/* The consumer counts a cut packet as one event, so that readers show it. */
		if (gap->cause == ND_CAUSE_KILLED_WRITER)
			unseen->count.events = nd_sum(gap->count.events, gap->count.packets);
	}
}

static void cancel_out(uint64_t *a, uint64_t *b)
{
	uint64_t shared = MIN(*a, *b);

	*a -= shared;
	*b -= shared;
}

/* Takes from `step` what the journals already tell. */
static void explain(struct account *account, struct nd_loss *step)
{
	for (size_t i = account->first_unseen; i < account->unseen.count; i++) {
		struct nd_loss *told = &account->unseen.items[i];

		if (told->begin > step->end || !nd_any_loss(step->count))
			break;
		if (told->end >= step->begin) {
			cancel_out(&told->count.events, &step->count.events);
			cancel_out(&told->count.packets, &step->count.packets);
		}
		if (i == account->first_unseen &&
		    (told->end < step->begin || !nd_any_loss(told->count)))
			account->first_unseen++;
	}
}

static bool absorb(struct nd_loss *gap, const struct nd_loss *later)
{
	if (gap->cause != later->cause || later->begin < gap->begin ||
	    later->begin > nd_sum(gap->end, MERGE_DISTANCE))
		return false;
	gap->end = MAX(gap->end, later->end);
	nd_add_loss(&gap->count, later->count);
	return true;
}

static void add_gap(struct nd_report_stream *stream, const struct nd_loss *gap)
{
	if (stream->gaps.count == 0 || !absorb(&stream->gaps.items[stream->gaps.count - 1], gap))
		*nd_list_add(&stream->gaps) = *gap;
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
	explain(account, &step);
	if (!account->file)
		step.begin = packet->begin;
	if (outside)
		nd_add_loss(&account->stream->outside, step.count);
	else if (nd_any_loss(step.count))
		add_gap(account->stream, &step);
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
	account->end = packet->end;
}

static void total_gaps(struct nd_report_stream *stream)
{
	uint64_t clock_zero = nd_trace_time(&stream->files->folder->metadata, 0);
	size_t count = stream->gaps.count;

	nd_list_sort(&stream->gaps, by_time);
	stream->gaps.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct nd_loss gap = stream->gaps.items[i], *kept = stream->gaps.items;

		/* A loss before a stream's first packet begins at 0 on the trace's clock. */
		if (gap.begin == clock_zero && stream->packets > 0)
			gap.begin = MIN(stream->begin, gap.end);

		if (stream->gaps.count == 0 || !absorb(&kept[stream->gaps.count - 1], &gap))
			kept[stream->gaps.count++] = gap;
		nd_add_loss(&stream->lost, gap.count);
		stream->begin = MIN(stream->begin, gap.begin);
		stream->end = MAX(stream->end, gap.end == ND_OPEN_END ? gap.begin : gap.end);
	}
}

void nd_stream_account(struct nd_report *report, struct nd_report_stream *stream)
{
	struct account account = {.report = report, .stream = stream};

	stream->begin = UINT64_MAX;
	read_journals(report, &account);
	nd_stream_walk(stream, report, note_packet, &account);
	total_gaps(stream);
	stream->begin = MIN(stream->begin, stream->end);
	stream->burst = account.pace.burst;
	/* Only a journal tells of a loss that no packet follows. */
	if (!nd_any_loss(account.largest_step))
		stream->onset = nd_pace_onset(&account.pace);
	free(account.unseen.items);
}
