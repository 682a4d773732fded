/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/packets.h"

#include "common/cleanup.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/report/input.h"
#include "consumerd/sources/lttng/packet_header.h"

#include <byteswap.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* Entries that tell of a loss are checked against the file, but a lossy file must stay quick. */
#define MAX_CHECKS 16

static size_t header_size(const struct nd_packet_list *list)
{
	return sizeof(struct nd_packet_header) - (list->metadata->narrow_counter ? 4 : 0);
}

static int describe(const struct nd_packet_list *list, uint64_t offset, uint64_t packet_bits,
		    const struct nd_packet_facts *facts, struct nd_report_packet *packet)
{
	uint64_t size = packet_bits / 8, content = facts->content_bits / 8;

	if (content < header_size(list) || content > size)
		return -EBADMSG;
	if (offset > list->size || size > list->size - offset)
		return -ENODATA;
	*packet = (struct nd_report_packet){
		.offset = offset,
		.size = size,
		.content = content,
		.event_bytes = content - header_size(list),
		.begin = nd_trace_time(list->metadata, facts->begin),
		.end = nd_trace_time(list->metadata, MAX(facts->begin, facts->end)),
		.sequence = facts->sequence,
		.discarded = facts->discarded,
		.stream_class = facts->stream_class,
		.cpu = facts->instance,
	};
	return 0;
}

static int read_header(const struct nd_packet_list *list, uint64_t offset,
		       struct nd_report_packet *packet)
{
	struct nd_packet_header header = {0};
	ssize_t size = pread(fileno(list->data), &header, header_size(list), (off_t)offset);
	bool swapped = header.magic == bswap_32(ND_PACKET_MAGIC);
	uint32_t narrow;

	if (size < 0)
		return -errno;
	if ((size_t)size < header_size(list))
		return -ENODATA;
	if (header.magic != ND_PACKET_MAGIC && !swapped)
		return -EBADMSG;
	memcpy(&narrow, (char *)&header + offsetof(struct nd_packet_header, discarded), 4);

#define FIELD(bits, value) (swapped ? bswap_##bits(value) : (value))
	struct nd_packet_facts facts = {
		.content_bits = FIELD(64, header.content_bits),
		.begin = FIELD(64, header.begin),
		.end = FIELD(64, header.end),
		.discarded = list->metadata->narrow_counter ? FIELD(32, narrow)
							    : FIELD(64, header.discarded),
		.stream_class = FIELD(32, header.stream_class),
		.instance = FIELD(64, header.instance),
		.sequence = FIELD(64, header.sequence),
	};
	return describe(list, offset, FIELD(64, header.packet_bits), &facts, packet);
#undef FIELD
}

/* Returns 1, or 0 at the end of the index. */
static int read_entry(const struct nd_packet_list *list, struct nd_report_packet *packet)
{
	struct nd_index_entry entry;

	if (fread_unlocked(&entry, sizeof(entry), 1, list->index) != 1)
		return 0;

	struct nd_packet_facts facts = {
		.content_bits = be64toh(entry.content_bits),
		.begin = be64toh(entry.begin),
		.end = be64toh(entry.end),
		.discarded = be64toh(entry.discarded),
		.stream_class = be64toh(entry.stream_class),
		.instance = be64toh(entry.instance),
		.sequence = be64toh(entry.sequence),
	};
	return describe(list, be64toh(entry.offset), be64toh(entry.packet_bits), &facts, packet)
		       ?: 1;
}

static bool is_in_file(const struct nd_packet_list *list, const struct nd_report_packet *entry)
{
	struct nd_report_packet header;

	return read_header(list, entry->offset, &header) == 0 &&
	       memcmp(&header, entry, sizeof(header)) == 0;
}

static bool index_fits(struct nd_packet_list *list, uint64_t index_size)
{
	struct nd_index_header header, expected = nd_index_header();
	struct nd_report_packet last;

	if (fread(&header, sizeof(header), 1, list->index) != 1 ||
	    memcmp(&header, &expected, sizeof(header)) != 0)
		return false;

	uint64_t count = (index_size - sizeof(header)) / sizeof(struct nd_index_entry);
	if (count == 0)
		return true;
	return fseeko(list->index, (off_t)((count - 1) * sizeof(struct nd_index_entry)),
		      SEEK_CUR) == 0 &&
	       read_entry(list, &last) == 1 && is_in_file(list, &last) &&
	       fseeko(list->index, sizeof(header), SEEK_SET) == 0;
}

void nd_packet_list_use_index(struct nd_packet_list *list, const struct nd_report_file *file)
{
	char name[sizeof("index/.idx") + NAME_MAX];
	struct nd_error ignored; /* the headers say the same */
	uint64_t size;

	if (!file->folder->indexed)
		return;
	snprintf(name, sizeof(name), "index/%s.idx", basename(file->path));
	ND_CLEANUP(nd_freep) char *path = nd_path_join(file->folder->path, name);
	list->index = nd_input_open(path, &size, &ignored);
	if (!list->index) {
		list->index_fault = ignored.code == -ENOENT ? "is missing" : "cannot be read";
	} else if (!index_fits(list, size)) {
		list->index_fault = "does not match it";
		nd_input_closep(&list->index);
	}
}

static bool is_believable(struct nd_packet_list *list, const struct nd_report_packet *entry)
{
	const struct nd_report_packet *previous = &list->previous;
	bool ordinary = entry->offset > 0 && entry->sequence == previous->sequence + 1 &&
			entry->discarded == previous->discarded && entry->begin >= previous->end;

	if (entry->offset != previous->offset + previous->size)
		return false;
	if (ordinary || list->checks_left == 0)
		return true;
	list->checks_left--;
	return is_in_file(list, entry);
}

static bool next_from_index(struct nd_packet_list *list, struct nd_report_packet *packet)
{
	int r = read_entry(list, packet);

	if (r == 1 && is_believable(list, packet))
		return true;
	list->index_fault = r == 0 ? "ends early" : "does not match it";
	nd_input_closep(&list->index);
	return false;
}

static int explain(const struct nd_packet_list *list, uint64_t offset, int code,
		   struct nd_error *err)
{
	if (code == -ENODATA)
		return nd_reject(err, code, "the packet at byte %" PRIu64 " is cut short", offset);
	if (code == -EBADMSG)
		return nd_reject(err, code,
				 "no packet at byte %" PRIu64 " of %" PRIu64
				 "; the file is damaged, or still being written",
				 offset, list->size);
	return nd_fail(err, code, "reading at byte %" PRIu64, offset);
}

int nd_packet_list_next(struct nd_packet_list *list, struct nd_report_packet *packet,
			struct nd_error *err)
{
	uint64_t offset = list->previous.offset + list->previous.size;

	if (offset == list->size)
		return 0;
	if (!list->index || !next_from_index(list, packet)) {
		int r = read_header(list, offset, packet);

		if (r < 0)
			return explain(list, offset, r, err);
	}
	list->previous = *packet;
	return 1;
}

int nd_packet_list_init(struct nd_packet_list *list, const struct nd_report_file *file,
			struct nd_error *err)
{
	*list = (struct nd_packet_list){.metadata = &file->folder->metadata,
					.checks_left = MAX_CHECKS};
	list->data = nd_input_open(file->path, &list->size, err);
	if (!list->data)
		return err->code;
	/* Reading ahead of a header would fetch the events. */
	posix_fadvise(fileno(list->data), 0, 0, POSIX_FADV_RANDOM);
	return 0;
}

void nd_packet_list_deinit(struct nd_packet_list *list)
{
	nd_input_closep(&list->data);
	nd_input_closep(&list->index);
}

int nd_report_identify_file(struct nd_report_file *file, struct nd_error *err)
{
	ND_CLEANUP(nd_packet_list_deinit) struct nd_packet_list list;
	struct nd_report_packet first = {0};

	if (nd_packet_list_init(&list, file, err) < 0)
		return err->code;

	int r = nd_packet_list_next(&list, &first, err);
	if (r == 1) {
		file->cpu = first.cpu;
		file->stream_class = first.stream_class;
		file->sequence = first.sequence;
	}
	return r;
}
