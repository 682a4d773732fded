/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/recover/metadata.h"

#include "common/cleanup.h"
#include "consumerd/recover/piece.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define TEXT_START "/* CTF 1.8"

/* Adds the text of the packet at `at`, as far as that was written. Returns the packet's size, or 0
 * if it is not whole. */
static size_t unpack(const struct nd_bytes *file, size_t at, struct nd_bytes *text)
{
	struct nd_metadata_header header;
	size_t left = file->size - at;

	if (left < sizeof(header))
		return 0;
	memcpy(&header, file->data + at, sizeof(header));

	size_t content = header.content_bits / 8, size = header.packet_bits / 8;
	if (header.magic != ND_METADATA_MAGIC || content < sizeof(header) || content > size)
		return 0;

	const char *start = file->data + at + sizeof(header);
	size_t length = strnlen(start, MIN(content, left) - sizeof(header));
	nd_bytes_append(text, start, length);
	return length == content - sizeof(header) && size <= left ? size : 0;
}

/* Returns the end of a string, or NULL. */
static const char *skip_string(const char *at)
{
	for (at++; *at && *at != '"'; at++)
		at += at[0] == '\\' && at[1];
	return *at ? at : NULL;
}

static size_t length_of_whole_declarations(const char *text)
{
	size_t length = 0, depth = 0;

	for (const char *at = text; *at; at++) {
		if (*at == '"')
			at = skip_string(at);
		else if (at[0] == '/' && at[1] == '*')
			at = strstr(at + 2, "*/");
		else if (*at == '{' || *at == '}')
			depth += *at == '{' ? 1 : -1;
		else if (*at == ';' && depth == 0)
			length = (size_t)(at + 1 - text) + strspn(at + 1, " \t\n");
		if (!at)
			break;
	}
	return length;
}

int nd_metadata_read(struct nd_metadata *metadata, int folder, struct nd_error *err)
{
	const uint32_t magic = ND_METADATA_MAGIC;
	struct nd_bytes *file = &metadata->file, *text = &metadata->text;

	*metadata = (struct nd_metadata){0};
	if (nd_read_whole_file(folder, ND_METADATA_FILE, file, err) < 0)
		return err->code;
	if (nd_bytes_start_with(file, TEXT_START, MIN(file->size, strlen(TEXT_START))))
		nd_bytes_append(text, file->data, file->data ? strlen(file->data) : 0);
	else if (nd_bytes_start_with(file, &magic, MIN(file->size, sizeof(magic))))
		for (size_t size; (size = unpack(file, metadata->packets_size, text)) > 0;)
			metadata->packets_size += size;
	else
		metadata->is_foreign = !nd_is_all_zeros(file->data, MIN(file->size, sizeof(magic)));
	if (text->size == 0)
		return 0;

	size_t length = length_of_whole_declarations(text->data);
	metadata->is_whole =
		length == text->size && file->size == (metadata->packets_size ?: text->size);
	text->size = length;
	text->data[length] = '\0';
	return 0;
}

void nd_metadata_deinit(struct nd_metadata *metadata)
{
	nd_bytes_deinit(&metadata->file);
	nd_bytes_deinit(&metadata->text);
}

bool nd_metadata_read_facts(struct nd_trace_metadata *facts, int folder)
{
	struct nd_error err;
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%d/" ND_METADATA_FILE, folder);
	return nd_trace_metadata_read(facts, path, &err) != -EPROTONOSUPPORT &&
	       facts->layout.kind != ND_LAYOUT_OTHER;
}

static void pack(struct nd_bytes *file, const char *text, size_t length, const uuid_t uuid)
{
	struct nd_metadata_header header = {
		.magic = ND_METADATA_MAGIC,
		.packet_bits = ND_PIECE_ALIGNMENT * 8,
		.major = 1,
		.minor = 8,
	};

	memcpy(header.trace_uuid, uuid, sizeof(header.trace_uuid));
	for (size_t done = 0, step; done < length; done += step) {
		char packet[ND_PIECE_ALIGNMENT] = "";

		step = MIN(length - done, sizeof(packet) - sizeof(header));
		header.content_bits = (uint32_t)(sizeof(header) + step) * 8;
		memcpy(mempcpy(packet, &header, sizeof(header)), text + done, step);
		nd_bytes_append(file, packet, sizeof(packet));
	}
}

/* Whole packets stay where they are, as a collector's checkpoint may count them. */
int nd_metadata_replace(const struct nd_metadata *metadata, int folder, const struct nd_bytes *text,
			const uuid_t uuid, struct nd_error *err)
{
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes file = {0};
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes seen = {0};
	size_t kept_text = 0;

	while (file.size < metadata->packets_size) {
		size_t size = unpack(&metadata->file, file.size, &seen);

		if (seen.size > text->size ||
		    (seen.size > kept_text && memcmp(seen.data + kept_text, text->data + kept_text,
						     seen.size - kept_text) != 0))
			break;
		nd_bytes_append(&file, metadata->file.data + file.size, size);
		kept_text = seen.size;
	}
	pack(&file, text->data + kept_text, text->size - kept_text, uuid);
	return nd_replace_whole_file(folder, ND_METADATA_FILE, &file, err);
}

int nd_metadata_trim(const struct nd_metadata *metadata, int folder, struct nd_error *err)
{
	const struct nd_bytes whole = {metadata->file.data, metadata->packets_size};

	return nd_replace_whole_file(folder, ND_METADATA_FILE, &whole, err);
}
