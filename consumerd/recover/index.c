/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/recover/index.h"

#include "common/cleanup.h"
#include "common/directory.h"

#include <stdio.h>
#include <string.h>

struct index_name {
	char text[NAME_MAX + sizeof(".idx")];
};

static struct index_name name_for(const char *stream)
{
	struct index_name name;

	snprintf(name.text, sizeof(name.text), "%s.idx", stream);
	return name;
}

static void read_bytes(const struct nd_workshop *workshop, const char *name, struct nd_bytes *bytes)
{
	struct nd_error ignored; /* the packets say the same */
	ND_CLEANUP(nd_closep)
	int folder = nd_directory_open(workshop->fd, ND_INDEX_FOLDER, &ignored);

	if (folder >= 0 && nd_read_whole_file(folder, name_for(name).text, bytes, &ignored) < 0)
		nd_bytes_deinit(bytes);
}

void nd_index_read(const struct nd_workshop *workshop, const char *name, nd_index_entries *entries)
{
	const struct nd_index_header header = nd_index_header();
	const size_t size = sizeof(struct nd_index_entry);
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes bytes = {0};

	*entries = (nd_index_entries){0};
	read_bytes(workshop, name, &bytes);
	if (nd_bytes_start_with(&bytes, &header, sizeof(header)))
		for (size_t at = sizeof(header); at + size <= bytes.size; at += size)
			memcpy(nd_list_add(entries), bytes.data + at, size);
}

struct nd_index_entry nd_index_entry_of(const struct nd_workshop *workshop,
					const struct nd_piece *piece)
{
	const struct nd_packet_header *header = &piece->header;
	struct nd_packet packet = {
		.size = nd_piece_extent(piece),
		.facts = {.content_bits = header->content_bits,
			  .begin = header->begin,
			  .end = header->end,
			  .discarded = header->discarded,
			  .stream_class = header->stream_class,
			  .instance = header->instance,
			  .sequence = header->sequence},
	};
	uint32_t narrow;

	if (workshop->header_size < sizeof(*header)) {
		memcpy(&narrow, (const char *)header + offsetof(struct nd_packet_header, discarded),
		       sizeof(narrow));
		packet.facts.discarded = narrow;
	}
	return nd_index_entry(&packet.facts, packet.size, piece->offset);
}

int nd_index_rebuild(const struct nd_workshop *workshop, const struct nd_worked_file *file,
		     struct nd_error *err)
{
	const struct nd_index_header header = nd_index_header();
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes old = {0};
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes new = {0};

	nd_bytes_append(&new, &header, sizeof(header));
	for (ND_EACH(piece, &file->pieces)) {
		const struct nd_index_entry entry = nd_index_entry_of(workshop, piece);

		/* An entry would tell the next run that the packet has been checked. */
		if (piece->verdict != ND_WHOLE && !piece->indexed)
			break;
		nd_bytes_append(&new, &entry, sizeof(entry));
	}
	read_bytes(workshop, file->name, &old);
	if (old.size == new.size && nd_bytes_start_with(&old, new.data, new.size))
		return 0;
	if (workshop->folder->place.snapshot && !old.data)
		return 0;

	ND_CLEANUP(nd_closep)
	int folder = nd_directory_make(workshop->fd, ND_INDEX_FOLDER, ND_TRACE_FOLDER_MODE, err);
	if (folder < 0 || nd_replace_whole_file(folder, name_for(file->name).text, &new, err) < 0)
		return err->code;
	return 1;
}

void nd_index_remove(const struct nd_workshop *workshop, const char *name)
{
	struct nd_error ignored; /* readers pass over an index without a file */
	ND_CLEANUP(nd_closep)
	int folder = nd_directory_open(workshop->fd, ND_INDEX_FOLDER, &ignored);

	if (folder >= 0)
		unlinkat(folder, name_for(name).text, 0);
}
