/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/ctf/metadata.h"

#include <byteswap.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define CTF_1_START "/* CTF 1.8"

size_t nd_ctf_metadata_unpack(const char *packet, size_t room, struct nd_ctf_text *text)
{
	struct nd_metadata_header header;

	*text = (struct nd_ctf_text){packet, packet};
	if (room < sizeof(header))
		return 0;
	memcpy(&header, packet, sizeof(header));

	bool swapped = header.magic == bswap_32(ND_METADATA_MAGIC);
	size_t content = (swapped ? bswap_32(header.content_bits) : header.content_bits) / 8;
	size_t size = (swapped ? bswap_32(header.packet_bits) : header.packet_bits) / 8;
	if ((header.magic != ND_METADATA_MAGIC && !swapped) || content < sizeof(header) ||
	    content > size)
		return 0;
	text->at = packet + sizeof(header);
	text->end = text->at + strnlen(text->at, MIN(content, room) - sizeof(header));
	return text->end == packet + content && size <= room ? size : 0;
}

void nd_ctf_metadata_pack(void *packet, size_t size, size_t text_length,
			  const uint8_t uuid[ND_UUID_SIZE])
{
	size_t content = sizeof(struct nd_metadata_header) + text_length;
	struct nd_metadata_header header = {
		.magic = ND_METADATA_MAGIC,
		.content_bits = (uint32_t)content * 8,
		.packet_bits = (uint32_t)size * 8,
		.major = 1,
		.minor = 8,
	};

	memcpy(header.trace_uuid, uuid, ND_UUID_SIZE);
	memcpy(packet, &header, sizeof(header));
	memset((char *)packet + content, 0, size - content);
}

/* As far as the file goes, which a crash may have cut anywhere. */
static bool may_begin_with(const char *file, size_t size, const void *start, size_t start_size)
{
	return memcmp(file, start, MIN(size, start_size)) == 0;
}

static bool has_magic(const char *file, size_t size, uint32_t magic)
{
	return may_begin_with(file, size, &magic, sizeof(magic));
}

static void read_packets(struct nd_ctf_metadata *metadata, const char *file, size_t size)
{
	for (size_t step = 1; step > 0; metadata->written_size += step) {
		struct nd_ctf_text text;

		step = nd_ctf_metadata_unpack(file + metadata->written_size,
					      size - metadata->written_size, &text);
		memcpy(metadata->text + metadata->length, text.at, text.end - text.at);
		metadata->length += text.end - text.at;
	}
}

static void read_plain_text(struct nd_ctf_metadata *metadata, const char *file, size_t size)
{
	metadata->length = metadata->written_size = strnlen(file, size);
	memcpy(metadata->text, file, metadata->length);
}

int nd_ctf_metadata_parse(struct nd_ctf_metadata *metadata, const char *file, size_t size,
			  struct nd_error *err)
{
	*metadata = (struct nd_ctf_metadata){.text = calloc(1, size + 1),
					     .layout = nd_ctf_unstated_layout()};
	if (!metadata->text)
		return nd_fail(err, -ENOMEM, "reading it");
	if (size == 0 || has_magic(file, size, 0))
		return 0;

	bool packed = has_magic(file, size, ND_METADATA_MAGIC) ||
		      has_magic(file, size, bswap_32(ND_METADATA_MAGIC));
	(packed ? read_packets : read_plain_text)(metadata, file, size);
	size_t all = metadata->length;

	/* The kernel tracer's packets can say 1.8 around CTF 2. */
	if (*metadata->text == ND_CTF_2_SEPARATOR)
		metadata->form = ND_CTF_2;
	else if (packed || may_begin_with(file, size, CTF_1_START, strlen(CTF_1_START)))
		metadata->form = ND_CTF_1;
	else
		metadata->form = ND_CTF_NOT_CTF;

	const struct nd_ctf_syntax *syntax = nd_ctf_syntax_of(nd_ctf_text(metadata->text, all));
	metadata->length = syntax->whole_length(nd_ctf_text(metadata->text, all));
	metadata->text[metadata->length] = '\0';
	metadata->is_whole = metadata->written_size == size && all > 0 && metadata->length == all;
	metadata->is_packed = packed;

	const struct nd_ctf_text text = nd_ctf_text(metadata->text, metadata->length);
	metadata->layout = syntax->layout_of(text);
	syntax->describe(text, &metadata->description);
	return 0;
}

void nd_ctf_metadata_deinit(struct nd_ctf_metadata *metadata)
{
	free(metadata->text);
	metadata->text = NULL;
}

bool nd_ctf_is_stream_name(const char *name)
{
	return *name != '.' && strcmp(name, ND_METADATA_FILE) != 0;
}
