/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/steps.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "consumerd/sinks/file/home.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/trace/words.h"

#include <stdio.h>
#include <string.h>

struct index_name {
	char text[NAME_MAX + sizeof(ND_INDEX_SUFFIX)];
};

static struct index_name name_for(const char *stream)
{
	struct index_name name;

	snprintf(name.text, sizeof(name.text), "%s" ND_INDEX_SUFFIX, stream);
	return name;
}

static void read_bytes(const struct nd_repair_ctx *ctx, const char *name, struct nd_bytes *bytes)
{
	struct nd_error ignored; /* an index can be rebuilt from the packets */
	ND_CLEANUP(nd_closep)
	int folder = nd_directory_open(ctx->fd, ND_INDEX_FOLDER, &ignored);

	if (folder >= 0 && nd_read_whole_file(folder, name_for(name).text, bytes, &ignored) < 0)
		nd_bytes_deinit(bytes);
}

bool nd_index_read(const struct nd_repair_ctx *ctx, const char *name, nd_index_entries *entries)
{
	const struct nd_index_header header = nd_index_header();
	const size_t size = sizeof(struct nd_index_entry);
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes bytes = {0};

	*entries = (nd_index_entries){0};
	read_bytes(ctx, name, &bytes);
	if (nd_bytes_start_with(&bytes, &header, sizeof(header)))
		for (size_t at = sizeof(header); at + size <= bytes.size; at += size)
			memcpy(nd_list_add(entries), bytes.data + at, size);

	/* A crash can have cut its header short, or left zeros there. */
	size_t start = MIN(bytes.size, sizeof(header));
	return bytes.data &&
	       (nd_bytes_start_with(&bytes, &header, start) || nd_is_all_zeros(bytes.data, start));
}

struct nd_index_entry nd_index_entry_of(const struct nd_repair_ctx *ctx,
					const struct nd_found_packet *found)
{
	struct nd_ctf_packet packet;

	nd_ctf_packet_parse(&ctx->layout, &found->header, 0, &packet);
	return nd_index_entry(&packet.facts, packet.size, found->offset);
}

static int replace(const struct nd_repair_ctx *ctx, const char *name, const struct nd_bytes *bytes,
		   struct nd_error *err)
{
	if (ctx->recovery->dry_run)
		return 0;

	ND_CLEANUP(nd_closep)
	int folder = nd_directory_make(ctx->fd, ND_INDEX_FOLDER, ND_TRACE_FOLDER_MODE, err);
	return folder < 0 ? folder
			  : nd_change_replace(ctx, folder, name_for(name).text, bytes, err);
}

int nd_index_rebuild(const struct nd_repair_ctx *ctx, const struct nd_repair_file *file,
		     struct nd_error *err)
{
	const struct nd_index_header header = nd_index_header();
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes old = {0};
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes new = {0};

	nd_bytes_append(&new, &header, sizeof(header));
	for (ND_EACH(packet, &file->packets)) {
		const struct nd_index_entry entry = nd_index_entry_of(ctx, packet);

		/* An entry would tell the next run that the packet has been checked. */
		if (packet->verdict != ND_WHOLE && !packet->indexed)
			break;
		nd_bytes_append(&new, &entry, sizeof(entry));
	}
	read_bytes(ctx, file->name, &old);
	if (old.size == new.size && nd_bytes_start_with(&old, new.data, new.size))
		return 0;
	if (old.data ? !file->crashed : ctx->folder->place.snapshot)
		return 0;
	if (replace(ctx, file->name, &new, err) < 0)
		return err->code;
	nd_recovery_report(
		ctx->recovery, file->path, "rebuilt its index, of %s",
		nd_say_amount((new.size - sizeof(header)) / sizeof(struct nd_index_entry), "packet")
			.text);
	return 0;
}

int nd_index_remove(const struct nd_repair_ctx *ctx, const char *name, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = nd_directory_open(ctx->fd, ND_INDEX_FOLDER, err);

	/* Readers pass over an index without a file. */
	return folder < 0 ? 0 : nd_change_remove(ctx, folder, name_for(name).text, err);
}
