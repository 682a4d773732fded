/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/ring.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/formats/ust/layout.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum {
	BYTE_ORDER_MARK = 0x1234,
	MODE_OVERWRITE = 0,
	LARGEST_PAGE = 65536,
};

static const uint8_t magic[16] = {0x17, 0x7B, 0xF1, 0x77, 0xBF, 0x17, 0x7B, 0xF1,
				  0x77, 0xBF, 0x17, 0x7B, 0xF1, 0x77, 0xBF, 0x17};

struct reader {
	int fd;
	uint64_t file_size;
	struct nd_crash_header layout;
	const struct nd_ust_version *version;
	bool lacks_cpu;
	uint64_t consumed, produced;
};

/* A read outside the file gives INT64_MAX, so that following it as an offset fails too. */
static uint64_t word_at(const struct reader *reader, uint64_t offset)
{
	uint64_t word;

	if (offset > reader->file_size ||
	    pread(reader->fd, &word, sizeof(word), (off_t)offset) != sizeof(word))
		return INT64_MAX;
	return word;
}

bool nd_is_ring(int fd)
{
	uint8_t start[sizeof(magic)];

	return pread(fd, start, sizeof(start), 0) == sizeof(start) &&
	       memcmp(start, magic, sizeof(magic)) == 0;
}

static bool is_known_layout(const struct reader *reader)
{
	return reader->layout.produced_at == ND_UST_PRODUCED &&
	       reader->layout.consumed_at == ND_UST_CONSUMED &&
	       reader->layout.hot_at >= reader->version->control_block_used;
}

static int open_reader(struct reader *reader, int fd, struct nd_error *err)
{
	const struct nd_crash_header *layout = &reader->layout;
	struct stat status;

	*reader = (struct reader){.fd = fd};
	if (fstat(fd, &status) < 0)
		return nd_fail(err, -errno, "examining it");
	reader->file_size = (uint64_t)status.st_size;
	if (nd_file_read_at(fd, &reader->layout, sizeof(*layout), 0, err) < 0)
		return err->code;
	reader->version = nd_ust_version_of(layout);
	if (layout->byte_order != BYTE_ORDER_MARK || !reader->version || layout->tracer != 0 ||
	    layout->word_size != sizeof(uint64_t))
		return nd_reject(err, -EPROTO, "it is no 64-bit LTTng-UST ring of a known version");
	if (layout->packet_size < ND_PACKET_ALIGNMENT || !powerof2(layout->packet_size) ||
	    layout->packet_count == 0 || !powerof2(layout->packet_count) ||
	    layout->packet_count > reader->file_size / layout->packet_size)
		return nd_reject(err, -EBADMSG, "it is cut short, or its sizes are damaged");
	reader->lacks_cpu = is_known_layout(reader) && (int32_t)word_at(reader, ND_UST_CPU) == -1;
	reader->consumed = word_at(reader, layout->consumed_at);
	reader->produced = word_at(reader, layout->produced_at);
	if (reader->consumed > reader->produced || reader->produced >= INT64_MAX)
		return nd_reject(err, -EBADMSG, "its positions are damaged");
	return 0;
}

static bool uses_ids(const struct reader *reader)
{
	return reader->layout.mode == MODE_OVERWRITE || reader->version->always_uses_ids;
}

static uint64_t buffer_count(const struct reader *reader)
{
	return reader->layout.packet_count + uses_ids(reader);
}

static uint64_t descriptor_of(const struct reader *reader, uint64_t buffer)
{
	const struct nd_crash_header *layout = &reader->layout;

	return word_at(reader, layout->table_at + buffer * layout->table_stride +
				       layout->descriptor_within_entry);
}

/* Returns where the buffer's packet is, or 0 if it has none. */
static uint64_t read_header(const struct reader *reader, uint64_t buffer,
			    struct nd_packet_header *header)
{
	uint64_t data = word_at(reader, descriptor_of(reader, buffer) +
						reader->layout.data_within_descriptor);
	struct nd_error ignored;

	if (data > reader->file_size - reader->layout.packet_size ||
	    nd_file_read_at(reader->fd, header, sizeof(*header), data, &ignored) < 0)
		return 0;
	return header->magic == ND_PACKET_MAGIC ? data : 0;
}

int nd_crashed_ring_identify(int fd, struct nd_packet_header *header, struct nd_error *err)
{
	struct reader reader;

	if (open_reader(&reader, fd, err) < 0)
		return err->code;
	for (uint64_t buffer = 0; buffer < buffer_count(&reader); buffer++)
		if (read_header(&reader, buffer, header))
			return 0;
	return nd_reject(err, reader.produced == 0 ? -ENODATA : -EBADMSG, "it holds no packet");
}

/* A packet that the reader has swapped out lies outside its slot. */
static bool is_in_slot(const struct reader *reader, uint64_t buffer, uint64_t sequence)
{
	const struct nd_crash_header *layout = &reader->layout;
	uint64_t slot = sequence % layout->packet_count;

	if (!uses_ids(reader))
		return buffer == slot;
	return buffer == (uint32_t)word_at(reader, layout->ids_at + slot * layout->id_stride +
							   layout->id_within_entry);
}

/* How many of the packet's bytes are committed, according to one of its slot's counters. */
static uint64_t committed(const struct reader *reader, uint64_t sequence, uint64_t within_hot)
{
	const struct nd_crash_header *layout = &reader->layout;
	uint64_t slot = sequence % layout->packet_count, lap = sequence / layout->packet_count;

	return word_at(reader, layout->hot_at + slot * layout->hot_stride + within_hot) -
	       lap * layout->packet_size;
}

/* The machine that wrote the ring may have had another page size than this one. */
static bool is_finished(const struct reader *reader, const struct nd_packet_header *header)
{
	uint64_t capacity = reader->layout.packet_size;

	for (size_t page = ND_PACKET_ALIGNMENT; page <= MIN(LARGEST_PAGE, capacity); page *= 4)
		if (nd_packet_header_is_sound(header, capacity, page))
			return header->end >= header->begin;
	return false;
}

/* Keeps the events before the first that was reserved and not committed. */
static bool end_open_packet(const struct reader *reader, uint64_t buffer,
			    struct nd_found_packet *packet)
{
	uint64_t sequence = packet->header.sequence, whole = reader->layout.packet_size;
	uint64_t total = is_known_layout(reader) ? committed(reader, sequence, 0) : 0;
	uint64_t size = committed(reader, sequence, reader->layout.sequence_within_hot);
	/* Read last, so that it covers all that the counters do. */
	uint64_t reserved =
		MIN(word_at(reader, reader->layout.produced_at) - sequence * whole, whole);

	if (total == whole)
		size = word_at(reader, descriptor_of(reader, buffer) + ND_UST_USED_SIZE);
	else if (total == reserved || (total > 0 && reader->version->has_owners))
		size = total;
	packet->cut = total != whole && size != reserved;
	if (size < nd_packet_header_size(!packet->lacks_cpu) || size > whole)
		return false;
	packet->open = true;
	packet->header.end = 0;
	packet->header.content_bits = size * 8;
	packet->header.packet_bits = ND_ROUND_UP(size, ND_PACKET_ALIGNMENT) * 8;
	return true;
}

static void add_buffer(struct nd_crashed_ring *ring, const struct reader *reader, uint64_t buffer,
		       const uuid_t uuid)
{
	const struct nd_crash_header *layout = &reader->layout;
	struct nd_found_packet packet = {.lacks_cpu = reader->lacks_cpu};
	struct nd_error ignored;
	uint64_t data = read_header(reader, buffer, &packet.header);
	uint64_t sequence = packet.header.sequence;

	if (!data || uuid_compare(packet.header.trace_uuid, uuid) != 0 ||
	    sequence >= howmany(reader->produced, layout->packet_size))
		return;

	bool in_slot = is_in_slot(reader, buffer, sequence);
	if (!is_finished(reader, &packet.header) &&
	    !(in_slot && end_open_packet(reader, buffer, &packet)))
		return;

	ND_CLEANUP(nd_freep)
	uint8_t *bytes = nd_allocated(malloc(nd_found_packet_content(&packet)));
	uint64_t next_lap = (sequence + layout->packet_count) * layout->packet_size;
	if (nd_file_read_at(reader->fd, bytes, nd_found_packet_content(&packet), data, &ignored) <
		    0 ||
	    (in_slot && word_at(reader, layout->produced_at) > next_lap))
		return;
	packet.bytes = ND_TAKE(bytes);
	packet.consumed = sequence < reader->consumed / layout->packet_size;
	*nd_list_add(&ring->packets) = packet;
}

static void drop_repeats(nd_found_packets *packets)
{
	size_t count = packets->count;

	packets->count = MIN(count, 1);
	for (size_t i = 1; i < count; i++)
		if (nd_by_sequence(nd_last_packet(packets), &packets->items[i]) == 0)
			free(packets->items[i].bytes);
		else
			packets->items[packets->count++] = packets->items[i];
}

static void count_discarded(struct nd_crashed_ring *ring, const struct reader *reader)
{
	struct nd_found_packet *last = nd_last_packet(&ring->packets);
	uint64_t total = 0;

	for (size_t i = 0; i < ND_UST_LOSS_COUNTER_COUNT; i++)
		total += word_at(reader, reader->version->loss_counters + i * sizeof(uint64_t));
	if (!last || total <= last->header.discarded)
		return;
	if (last->open) {
		last->header.discarded = total;
		return;
	}

	struct nd_found_packet empty = {.header = last->header, .lacks_cpu = last->lacks_cpu};
	empty.header.sequence++;
	empty.header.begin = empty.header.end;
	empty.header.content_bits = nd_packet_header_size(!empty.lacks_cpu) * 8;
	empty.header.packet_bits = ND_PACKET_ALIGNMENT * 8UL;
	empty.header.discarded = total;
	empty.bytes = nd_allocated(calloc(1, sizeof(empty.header)));
	*nd_list_add(&ring->packets) = empty;
}

int nd_crashed_ring_read(struct nd_crashed_ring *ring, int fd, const uuid_t uuid,
			 struct nd_error *err)
{
	struct reader reader;

	*ring = (struct nd_crashed_ring){0};
	if (open_reader(&reader, fd, err) < 0)
		return err->code;
	for (uint64_t buffer = 0; buffer < buffer_count(&reader); buffer++)
		add_buffer(ring, &reader, buffer, uuid);
	nd_list_sort(&ring->packets, nd_by_sequence);
	drop_repeats(&ring->packets);

	const struct nd_found_packet *last = nd_last_packet(&ring->packets);
	uint64_t size = reader.layout.packet_size;
	uint64_t first_unread = MAX(reader.consumed / size, last ? last->header.sequence + 1 : 0);
	uint64_t end = howmany(reader.produced, size);
	ring->unreadable = (unsigned)MIN(end - MIN(end, first_unread), reader.layout.packet_count);
	if (is_known_layout(&reader))
		count_discarded(ring, &reader);
	return 0;
}

void nd_crashed_ring_deinit(struct nd_crashed_ring *ring)
{
	for (ND_EACH(packet, &ring->packets))
		free(packet->bytes);
	free(ring->packets.items);
	*ring = (struct nd_crashed_ring){0};
}
