/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/steps.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/formats/sidecar/journal.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/words.h"

#include <errno.h>
#include <string.h>

struct gap {
	uint64_t begin, end, packets;
};

struct losses {
	ND_LIST(struct gap) lost;
	ND_LIST(struct gap) recovered; /* their times only */
	bool ring_read;
};

static void losses_deinit(struct losses *losses)
{
	free(losses->lost.items);
	free(losses->recovered.items);
}

static void add_loss(struct losses *losses, uint64_t begin, uint64_t end, uint64_t packets)
{
	if (packets > 0)
		*nd_list_add(&losses->lost) = (struct gap){begin, MAX(begin, end), packets};
}

/* Finds the jumps in sequence numbers that lie next to damage or to a packet from the ring. Other
 * jumps predate the crash, and are in the journal already. Returns the stream's last packet. */
static const struct nd_found_packet *find_gaps(struct losses *losses,
					       const struct nd_repair_stream *stream)
{
	const struct nd_found_packet *last = NULL;
	bool damage = false;

	for (ND_EACH(file, &stream->files)) {
		uint64_t expected = 0;

		for (ND_EACH(packet, &file->packets)) {
			const struct nd_packet_header *header = &packet->header;
			uint64_t since = last ? last->header.end : 0;

			damage |= packet->offset > expected || packet->bytes;
			if (damage && last && header->sequence > last->header.sequence)
				add_loss(losses, since, header->begin,
					 header->sequence - last->header.sequence - 1 + last->cut);
			if (!last && packet->offset > 0)
				add_loss(losses, 0, header->begin, 1);
			if (packet->bytes)
				*nd_list_add(&losses->recovered) =
					(struct gap){since, header->end, 0};
			damage = packet->bytes;
			expected = packet->offset + nd_found_packet_extent(packet);
			last = packet;
		}
		damage |= file->size > expected;
	}
	return last;
}

static void find_last_gap(struct losses *losses, const struct nd_repair_stream *stream,
			  const struct nd_found_packet *last, struct nd_stream_end end)
{
	uint64_t since = last ? last->header.end : 0, until = since, torn = 0;

	for (ND_EACH(file, &stream->files))
		for (ND_EACH(packet, &file->rejected))
			if (!last || nd_by_sequence(packet, last) > 0) {
				until = MAX(until, packet->header.end);
				torn++;
			}
	/* A stream without any packet has no time for a journal entry. Its ending records the
	 * cut. */
	add_loss(losses, since, end.cut_off ? ND_OPEN_END : until,
		 MAX(MAX(torn, end.packets), end.cut_off && last));
}

/* Returns whether to keep a journal entry from an earlier run. If so, cancels the same gap in this
 * run's list, so that it is not written twice. */
static bool keep_old_entry(struct losses *losses, const struct nd_loss *loss)
{
	if (losses->ring_read && loss->end == ND_OPEN_END)
		return false;
	for (ND_EACH(recovered, &losses->recovered))
		if (recovered->begin <= loss->begin && loss->begin <= recovered->end)
			return false;
	for (ND_EACH(gap, &losses->lost))
		if (gap->begin == loss->begin)
			gap->packets = 0;
	return true;
}

static void begin_journal(FILE *journal, const struct nd_repair_stream *stream)
{
	const char *cpu = strrchr(stream->name, '_');
	const struct nd_journal_heading heading = {.cpu = cpu ? strtoul(cpu + 1, NULL, 10) : 0};

	if (ftell(journal) == 0)
		nd_journal_print_heading(&heading, journal);
}

/* Leaves out a last line that is cut short, and any that a power cut left a hole in. */
static void copy_entries(struct losses *losses, const struct nd_repair_stream *stream,
			 const struct nd_bytes *old, FILE *journal)
{
	for (size_t at = 0, length; at < old->size; at += length) {
		const char *start = old->data + at, *end = memchr(start, '\n', old->size - at);

		if (!end)
			return;
		length = (size_t)(end + 1 - start);

		ND_CLEANUP(nd_freep) char *text = nd_allocated(strndup(start, length));
		const struct nd_journal_line line = nd_journal_parse_line(text);
		if (strlen(text) < length)
			begin_journal(journal, stream); /* in case this line was the heading */
		else if (line.kind != ND_LINE_ENTRY || line.entry.loss.cause != ND_CAUSE_CRASH ||
			 keep_old_entry(losses, &line.entry.loss))
			fputs(text, journal);
	}
}

static void add_entry(FILE *journal, const struct nd_repair_stream *stream, const struct gap *gap)
{
	const struct nd_journal_entry entry = {
		.loss = {ND_CAUSE_CRASH, gap->begin, gap->end, .count.packets = gap->packets}};

	begin_journal(journal, stream);
	nd_journal_print_entry(&entry, journal);
}

int nd_losses_record(const struct nd_repair_ctx *ctx, const struct nd_repair_stream *stream,
		     struct nd_stream_end end, struct nd_error *err)
{
	ND_CLEANUP(losses_deinit) struct losses losses = {.ring_read = end.ring_read};
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes old = {0};
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes new = {0};
	char name[NAME_MAX + 32];
	uint64_t packets = 0;

	snprintf(name, sizeof(name), ".%s" ND_JOURNAL_SUFFIX, stream->name);
	if (nd_read_whole_file(ctx->fd, name, &old, err) < 0)
		return err->code;
	find_last_gap(&losses, stream, find_gaps(&losses, stream), end);

	FILE *journal = nd_allocated(open_memstream(&new.data, &new.size));
	copy_entries(&losses, stream, &old, journal);
	for (ND_EACH(gap, &losses.lost))
		if (gap->packets > 0) {
			add_entry(journal, stream, gap);
			packets = nd_sum(packets, gap->packets);
		}
	if (!nd_file_close_text(journal, &new.data))
		return nd_fail(err, -ENOMEM, "writing %s", name);
	if (old.size == new.size && nd_bytes_start_with(&old, new.data, new.size))
		return 0;
	if (nd_change_replace(ctx, ctx->fd, name, &new, err) < 0)
		return err->code;

	ND_CLEANUP(nd_freep) char *path = nd_path_join(ctx->folder->path, name);
	if (packets > 0)
		nd_recovery_report(ctx->recovery, path, "recorded the loss of %s%s",
				   nd_say_amount(packets, "packet").text,
				   end.cut_off ? " or more" : "");
	else
		nd_recovery_report(ctx->recovery, path, "brought it up to date");
	return 0;
}
