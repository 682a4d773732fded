/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/losses.h"

#include "common/cleanup.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/words.h"

#include <inttypes.h>
#include <string.h>

#define ENTRY_START "{\"type\":\"loss\",\"cause\":\"crash\",\"begin\":"
#define OPEN_END ",\"end\":null"

struct gap {
	uint64_t begin, end, packets;
};

struct account {
	ND_LIST(struct gap) lost;
	ND_LIST(struct gap) regained; /* their times only */
	bool ring_read;
};

static void account_deinit(struct account *account)
{
	free(account->lost.items);
	free(account->regained.items);
}

static void add_loss(struct account *account, uint64_t begin, uint64_t end, uint64_t packets)
{
	if (packets > 0)
		*nd_list_add(&account->lost) = (struct gap){begin, MAX(begin, end), packets};
}

/* Other gaps in the numbers are older than the crash, and have their own entries. */
static const struct nd_found_packet *find_gaps(struct account *account,
					       const struct nd_worked_stream *stream)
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
				add_loss(account, since, header->begin,
					 header->sequence - last->header.sequence - 1 + last->cut);
			if (!last && packet->offset > 0)
				add_loss(account, 0, header->begin, 1);
			if (packet->bytes)
				*nd_list_add(&account->regained) =
					(struct gap){since, header->end, 0};
			damage = packet->bytes;
			expected = packet->offset + nd_found_packet_extent(packet);
			last = packet;
		}
		damage |= file->size > expected;
	}
	return last;
}

static void find_last_gap(struct account *account, const struct nd_worked_stream *stream,
			  const struct nd_found_packet *last, struct nd_stream_end end)
{
	uint64_t since = last ? last->header.end : 0, until = since, torn = 0;

	for (ND_EACH(file, &stream->files))
		for (ND_EACH(packet, &file->rejected))
			if (!last || nd_by_sequence(packet, last) > 0) {
				until = MAX(until, packet->header.end);
				torn++;
			}
	/* A stream that never had a packet has no time to give. Its ending tells of the cut. */
	add_loss(account, since, end.cut_off ? ND_OPEN_END : until,
		 MAX(MAX(torn, end.packets), end.cut_off && last));
}

/* Returns whether an entry of an earlier run stays. If so, it is not made again. */
static bool review(struct account *account, const char *line, size_t length)
{
	uint64_t begin = strtoull(line + strlen(ENTRY_START), NULL, 10);

	if (account->ring_read && memmem(line, length, OPEN_END, strlen(OPEN_END)))
		return false;
	for (ND_EACH(regained, &account->regained))
		if (regained->begin <= begin && begin <= regained->end)
			return false;
	for (ND_EACH(gap, &account->lost))
		if (gap->begin == begin)
			gap->packets = 0;
	return true;
}

static void begin_journal(struct nd_bytes *journal, const struct nd_worked_stream *stream)
{
	const char *cpu = strrchr(stream->name, '_');
	char line[64];

	if (journal->size > 0)
		return;
	snprintf(line, sizeof(line), "{\"numadrain_journal\":1,\"cpu\":%lu}\n",
		 cpu ? strtoul(cpu + 1, NULL, 10) : 0);
	nd_bytes_append(journal, line, strlen(line));
}

/* Leaves out a last line that is cut short, and any that a power cut left a hole in. */
static void copy_entries(struct account *account, const struct nd_worked_stream *stream,
			 const struct nd_bytes *old, struct nd_bytes *new)
{
	for (size_t at = 0, length; at < old->size; at += length) {
		const char *line = old->data + at, *end = memchr(line, '\n', old->size - at);

		if (!end)
			return;
		length = (size_t)(end + 1 - line);
		if (memchr(line, '\0', length))
			begin_journal(new, stream); /* if that was its heading */
		else if (strncmp(line, ENTRY_START, strlen(ENTRY_START)) != 0 ||
			 review(account, line, length))
			nd_bytes_append(new, line, length);
	}
}

static void add_entry(struct nd_bytes *journal, const struct nd_worked_stream *stream,
		      const struct gap *gap)
{
	char line[256], end[32] = OPEN_END;

	begin_journal(journal, stream);
	if (gap->end != ND_OPEN_END)
		snprintf(end, sizeof(end), ",\"end\":%" PRIu64, gap->end);
	snprintf(line, sizeof(line),
		 ENTRY_START "%" PRIu64 "%s,\"events\":0,\"packets\":%" PRIu64 "}\n", gap->begin,
		 end, gap->packets);
	nd_bytes_append(journal, line, strlen(line));
}

int nd_losses_record(const struct nd_repair_ctx *ctx, const struct nd_worked_stream *stream,
		     struct nd_stream_end end, struct nd_error *err)
{
	ND_CLEANUP(account_deinit) struct account account = {.ring_read = end.ring_read};
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes old = {0};
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes new = {0};
	char name[NAME_MAX + 32];
	uint64_t packets = 0;

	snprintf(name, sizeof(name), ".%s.journal", stream->name);
	if (nd_read_whole_file(ctx->fd, name, &old, err) < 0)
		return err->code;
	find_last_gap(&account, stream, find_gaps(&account, stream), end);
	copy_entries(&account, stream, &old, &new);
	for (ND_EACH(gap, &account.lost))
		if (gap->packets > 0) {
			add_entry(&new, stream, gap);
			packets = nd_sum(packets, gap->packets);
		}
	if (old.size == new.size && nd_bytes_start_with(&old, new.data, new.size))
		return 0;
	if (nd_change_replace(ctx, ctx->fd, name, &new, err) < 0)
		return err->code;

	ND_CLEANUP(nd_freep) char *path = nd_path_join(ctx->folder->path, name);
	if (packets > 0)
		nd_recovery_tell(ctx->recovery, path, "recorded the loss of %s%s",
				 nd_say_amount(packets, "packet").text,
				 end.cut_off ? " or more" : "");
	else
		nd_recovery_tell(ctx->recovery, path, "brought it up to date");
	return 0;
}
