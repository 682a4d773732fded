/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/metadata.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/report/input.h"
#include "consumerd/report/list.h"
#include "consumerd/report/words.h"
#include "consumerd/sources/lttng/packet_header.h"

#include <byteswap.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

/* All that we need comes before the first event's description. */
#define HEAD_SIZE (32 * 1024)

/* Leaves the text of the packets at the start of `data`, and returns its length. */
static size_t unpack(char *data, size_t size)
{
	struct nd_metadata_header header;
	size_t length = 0;

	for (size_t at = 0; at + sizeof(header) <= size;) {
		memcpy(&header, data + at, sizeof(header));
		bool swapped = header.magic == bswap_32(ND_METADATA_MAGIC);
		size_t content =
			(swapped ? bswap_32(header.content_bits) : header.content_bits) / 8;
		size_t padded = (swapped ? bswap_32(header.packet_bits) : header.packet_bits) / 8;

		if (header.magic != ND_METADATA_MAGIC && !swapped)
			return at == 0 ? size : length; /* it may be plain text */
		if (content < sizeof(header) || content > padded)
			break;
		content = MIN(content, size - at) - sizeof(header);
		memmove(data + length, data + at + sizeof(header), content);
		length += content;
		at += padded;
	}
	return length;
}

/* The value of `key` in the block that opens with `opening`, up to the end of the text. */
static const char *find_value(const char *text, const char *opening, const char *key)
{
	const char *block = strstr(text, opening);
	const char *end = block ? strstr(block, "\n};") : NULL;
	char pattern[64];

	if (!end)
		return "";
	int length = snprintf(pattern, sizeof(pattern), "\n\t%s = ", key);
	const char *found = memmem(block, end - block, pattern, length);
	return found ? found + length : "";
}

static void copy_string(char *out, size_t size, const char *value)
{
	char raw[NAME_MAX + 1];
	size_t length = 0;

	if (*value == '"')
		for (value++; *value && *value != '"' && length < NAME_MAX; value++) {
			bool escaped = value[0] == '\\' && value[1];

			value += escaped;
			raw[length++] = escaped && *value == 'n' ? '\n' : *value;
		}
	raw[length] = '\0';

	ND_CLEANUP(nd_freep) char *shown = nd_readable(raw);
	snprintf(out, size, "%s", strlen(shown) < size ? shown : "");
}

static const char *environment(const char *text, const char *key)
{
	return find_value(text, "\nenv {", key);
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static void read_owner(struct nd_trace_metadata *metadata, const char *text)
{
	const char *id = environment(text, "tracer_buffering_id"), *pid = environment(text, "vpid");
	char program[96];

	copy_string(program, sizeof(program), environment(text, "procname"));
	metadata->kernel = starts_with(environment(text, "domain"), "\"kernel\"");
	metadata->per_process = *pid;
	if (metadata->per_process)
		snprintf(metadata->owner, sizeof(metadata->owner), "%s[%ld]", program,
			 strtol(pid, NULL, 10));
	else if (*id && !metadata->kernel)
		snprintf(metadata->owner, sizeof(metadata->owner), "uid %ld", strtol(id, NULL, 10));
}

static void read_facts(struct nd_trace_metadata *metadata, const char *text)
{
	copy_string(metadata->uuid, sizeof(metadata->uuid), find_value(text, "\ntrace {", "uuid"));
	copy_string(metadata->host, sizeof(metadata->host), environment(text, "hostname"));
	copy_string(metadata->session, sizeof(metadata->session), environment(text, "trace_name"));
	copy_string(metadata->created, sizeof(metadata->created),
		    environment(text, "trace_creation_datetime"));
	read_owner(metadata, text);

	const char *type = strstr(text, ":= unsigned long;");
	const char *line = type ? memrchr(text, '\n', type - text) : NULL;
	metadata->narrow_counter = line && starts_with(line, "\ntypealias integer { size = 32;");

	metadata->frequency = strtoull(find_value(text, "\nclock {", "freq"), NULL, 10);
	metadata->offset_seconds = strtoll(find_value(text, "\nclock {", "offset_s"), NULL, 10);
	metadata->offset_cycles = strtoll(find_value(text, "\nclock {", "offset"), NULL, 10);
}

int nd_trace_metadata_read(struct nd_trace_metadata *metadata, const char *path,
			   struct nd_error *err)
{
	ND_CLEANUP(nd_input_closep) FILE *file = nd_input_open(path, NULL, err);
	ND_CLEANUP(nd_freep) char *text = nd_allocated(malloc(HEAD_SIZE + 1));

	*metadata = (struct nd_trace_metadata){0};
	if (!file)
		return err->code;
	size_t size = fread(text, 1, HEAD_SIZE, file);
	if (ferror(file))
		return nd_fail(err, -errno, "reading it");
	text[unpack(text, size)] = '\0';
	read_facts(metadata, text);

	if (strstr(text, "\nstream {") &&
	    !(strstr(text, "stream_instance_id;") && strstr(text, "packet_seq_num;")))
		return nd_reject(err, -EPROTONOSUPPORT, "this is no trace of LTTng 2.8 or later");
	if (metadata->frequency == 0)
		return nd_reject(err, -EBADMSG, "it describes no clock, so times have no date");
	return 0;
}

uint64_t nd_trace_time(const struct nd_trace_metadata *metadata, uint64_t cycles)
{
	__int128 time = (__int128)cycles + metadata->offset_cycles;

	if (metadata->frequency != ND_SECOND && metadata->frequency != 0)
		time = time * ND_SECOND / metadata->frequency;
	time += (__int128)metadata->offset_seconds * ND_SECOND;
	return MIN(MAX(time, 0), INT64_MAX);
}
