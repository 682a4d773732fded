/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/scan.h"

#include "common/cleanup.h"
#include "consumerd/formats/ctf/walk.h"
#include "consumerd/tools/recover/repair/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define SECTOR_SIZE 512

struct scan {
	const struct nd_repair_ctx *ctx;
	struct nd_repair_file *file;
	int fd;
	bool has_index;
	nd_index_entries index;
	size_t next_entry;
	uint64_t next_hole; /* at or after the last packet's start */
	nd_found_packets unverified;
};

static void scan_deinit(struct scan *scan)
{
	free(scan->index.items);
	free(scan->unverified.items);
}

/* Returns 1 if a packet begins there. */
static int read_header(const struct nd_ctf_layout *layout, int fd, uint64_t offset,
		       struct nd_packet_header *header, struct nd_error *err)
{
	struct nd_ctf_packet packet;

	*header = (struct nd_packet_header){0};
	ssize_t size = pread(fd, header, sizeof(*header), (off_t)offset);

	if (size < 0)
		return nd_fail(err, -errno, "reading at byte %" PRIu64, offset);
	return (size_t)size >= layout->header_size &&
	       nd_ctf_packet_parse(layout, header, 0, &packet);
}

static uint64_t next_page(uint64_t offset)
{
	return ND_ROUND_UP(offset + 1, ND_PACKET_ALIGNMENT);
}

/* The next page that is not in a hole. */
static uint64_t next_used_page(int fd, uint64_t offset)
{
	off_t data = lseek(fd, (off_t)next_page(offset), SEEK_DATA);

	if (data < 0)
		return errno == ENXIO ? UINT64_MAX : next_page(offset);
	return (uint64_t)data / ND_PACKET_ALIGNMENT * ND_PACKET_ALIGNMENT;
}

static int size_of(int fd, uint64_t *size, struct nd_error *err)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return nd_fail(err, -errno, "examining it");
	*size = (uint64_t)status.st_size;
	return 0;
}

int nd_scan_first_header(int fd, uint64_t limit, struct nd_packet_header *header,
			 struct nd_error *err)
{
	const struct nd_ctf_layout layout = nd_ctf_unstated_layout();
	uint64_t size = 0;
	int r = size_of(fd, &size, err);

	for (uint64_t offset = 0; r == 0 && offset < MIN(size, limit);
	     offset = next_used_page(fd, offset))
		r = read_header(&layout, fd, offset, header, err);
	return r;
}

/* Returns 1 if the packets do not follow each other to the end of the file, or the index lists
 * other packets. To have no index is not damage. */
static int is_damaged(const struct scan *scan, struct nd_error *err)
{
	struct nd_ctf_walk walk = {
		.layout = &scan->ctx->layout, .data = scan->fd, .size = scan->file->size};
	struct nd_ctf_packet packet;
	size_t count = 0;
	int r;

	for (; (r = nd_ctf_walk_next(&walk, &packet, err)) == 1; count++)
		if (count < scan->index.count &&
		    (be64toh(scan->index.items[count].offset) != packet.offset ||
		     be64toh(scan->index.items[count].packet_bits) != packet.size * 8))
			return 1;
	if (r == -ENODATA || r == -EBADMSG)
		return 1;
	return r < 0 ? r : scan->has_index && count != scan->index.count;
}

static bool is_indexed(struct scan *scan, const struct nd_found_packet *packet)
{
	const struct nd_index_entry own = nd_index_entry_of(scan->ctx, packet);

	for (; scan->next_entry < scan->index.count; scan->next_entry++) {
		const struct nd_index_entry *entry = &scan->index.items[scan->next_entry];

		if (be64toh(entry->offset) >= packet->offset)
			return memcmp(entry, &own, sizeof(own)) == 0;
	}
	return false;
}

static bool is_of_this_stream(const struct scan *scan, const struct nd_found_packet *packet)
{
	const struct nd_found_packet *other =
		nd_last_packet(&scan->file->packets) ?: nd_last_packet(&scan->unverified);

	if (other)
		return memcmp(&other->header, &packet->header,
			      offsetof(struct nd_packet_header, begin)) == 0;
	return memcmp(packet->header.trace_uuid, scan->ctx->folder->trace->uuid, sizeof(uuid_t)) ==
	       0;
}

/* The file system knows of blocks that were never written, without a read of the packet. */
static bool spans_hole(struct scan *scan, const struct nd_found_packet *packet)
{
	if (scan->next_hole <= packet->offset)
		scan->next_hole = (uint64_t)lseek(scan->fd, (off_t)packet->offset, SEEK_HOLE);
	return scan->next_hole < packet->offset + nd_found_packet_content(packet);
}

/* An index can reach the disk before its packets do, so indexed packets are checked too. Returns 1
 * if the packet is known to be whole without decoding it. */
static int add_packet(struct scan *scan, struct nd_found_packet *packet, struct nd_error *err)
{
	uint64_t content = nd_found_packet_content(packet), last_size = MIN(content, SECTOR_SIZE);
	uint8_t last[SECTOR_SIZE];

	if (content > scan->file->size - packet->offset ||
	    (scan->file->crashed && !is_of_this_stream(scan, packet))) {
		*nd_list_add(&scan->file->rejected) = *packet;
		return 0;
	}
	if (nd_file_read_at(scan->fd, last, last_size, packet->offset + content - last_size, err) <
	    0)
		return err->code;
	packet->may_be_unwritten = nd_is_all_zeros(last, last_size) || spans_hole(scan, packet);
	packet->indexed = is_indexed(scan, packet);
	/* lttng-crash leaves a last packet without an end. */
	packet->open = packet->header_changed = packet->header.end < packet->header.begin;

	bool sure = (packet->indexed || !scan->file->crashed) && !packet->may_be_unwritten &&
		    !packet->open;
	*nd_list_add(sure ? &scan->file->packets : &scan->unverified) = *packet;
	return sure;
}

/* Padding holds old bytes, and those can be an earlier packet's. */
static bool is_old_padding(const struct nd_found_packet *packet,
			   const struct nd_found_packet *previous)
{
	uint64_t within = packet->offset - previous->offset;

	return within >= nd_found_packet_content(previous) &&
	       within < nd_found_packet_extent(previous) && nd_by_sequence(packet, previous) <= 0;
}

/* The size in an unverified header may be wrong, and must not hide the packets behind it. */
static int find_packets(struct scan *scan, struct nd_error *err)
{
	struct nd_found_packet previous = {0};

	for (uint64_t offset = 0; offset < scan->file->size;) {
		struct nd_found_packet packet = {.offset = offset};
		int found = read_header(&scan->ctx->layout, scan->fd, offset, &packet.header, err);

		packet.lacks_cpu =
			nd_ctf_is_per_channel(&scan->ctx->layout, packet.header.stream_class);
		if (found == 1 && is_old_padding(&packet, &previous))
			found = 0;

		int sure = found == 1 ? add_packet(scan, &packet, err) : found;
		if (sure < 0)
			return sure;
		if (found)
			previous = packet;

		uint64_t expected = previous.offset + nd_found_packet_extent(&previous);
		if (found && (sure || !scan->file->crashed)) {
			offset = expected;
			continue;
		}
		posix_fadvise(scan->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
		offset = MIN(next_used_page(scan->fd, offset),
			     expected > offset ? expected : UINT64_MAX);
	}
	return 0;
}

static int by_offset(const void *first, const void *second)
{
	const struct nd_found_packet *a = first, *b = second;

	return ND_COMPARE(a->offset, b->offset);
}

/* The metadata may not describe the last events yet, so they are decoded even if indexed. */
static void recheck_last_events(struct scan *scan)
{
	nd_found_packets *packets = &scan->file->packets;

	while (packets->count > 0) {
		struct nd_found_packet last = packets->items[--packets->count];

		*nd_list_add(&scan->unverified) = last;
		if (nd_found_packet_has_events(&last))
			break;
	}
	nd_list_sort(&scan->unverified, by_offset);
}

static int verify_packets(struct scan *scan, struct nd_error *err)
{
	struct nd_repair_file *file = scan->file;

	if (!nd_is_closed(scan->ctx->folder))
		recheck_last_events(scan);
	if (nd_validate_packets(scan->ctx->validator, scan->fd, scan->unverified.items,
				scan->unverified.count, err) < 0)
		return err->code;
	/* A write that never reached the disk leaves zeros. Nothing else tells of a crash here. */
	for (ND_EACH(packet, &scan->unverified))
		file->crashed |= packet->verdict == ND_TORN && packet->may_be_unwritten;
	for (ND_EACH(packet, &scan->unverified)) {
		bool rejected = file->crashed && packet->verdict == ND_TORN;

		packet->header_changed &= packet->verdict == ND_WHOLE;
		*nd_list_add(rejected ? &file->rejected : &file->packets) = *packet;
	}
	nd_list_sort(&file->packets, by_offset);
	return 0;
}

/* Not every writer numbers its packets. */
static bool is_earlier(const struct nd_found_packet *first, const struct nd_found_packet *second)
{
	return (nd_by_sequence(first, second)
			?: ND_COMPARE(first->header.begin, second->header.begin)) < 0;
}

/* Finds the longest increasing subsequence of the packets, and returns the index of its last one.
 * `before[i]` is the predecessor of packet i in the longest such sequence that ends at i. */
static size_t longest_increasing(const nd_found_packets *packets, size_t *before)
{
	ND_CLEANUP(nd_freep) size_t *ends = nd_allocated(calloc(packets->count, sizeof(*ends)));
	size_t longest = 0;

	for (size_t i = 0; i < packets->count; i++) {
		size_t low = 0;

		for (size_t high = longest; low < high;) {
			size_t middle = (low + high) / 2;

			if (is_earlier(&packets->items[ends[middle]], &packets->items[i]))
				low = middle + 1;
			else
				high = middle;
		}
		before[i] = low > 0 ? ends[low - 1] : SIZE_MAX;
		ends[low] = i;
		longest = MAX(longest, low + 1);
	}
	return ends[longest - 1];
}

/* A write that hung may have read its sub-buffer after the ring reused it, and so stored a later
 * packet at the wrong offset. */
static void reject_misplaced(struct nd_repair_file *file)
{
	nd_found_packets *packets = &file->packets;
	size_t first_kept = packets->count;

	if (packets->count == 0)
		return;

	ND_CLEANUP(nd_freep) size_t *before = nd_allocated(calloc(packets->count, sizeof(*before)));
	uint64_t limit = UINT64_MAX;
	for (size_t i = packets->count, wanted = longest_increasing(packets, before); i-- > 0;) {
		struct nd_found_packet packet = packets->items[i];

		if (i == wanted && packet.offset + nd_found_packet_content(&packet) <= limit) {
			packets->items[--first_kept] = packet;
			limit = packet.offset;
		} else {
			*nd_list_add(&file->rejected) = packet;
		}
		if (i == wanted)
			wanted = before[i];
	}
	packets->count -= first_kept;
	memmove(packets->items, packets->items + first_kept,
		packets->count * sizeof(*packets->items));
}

/* Drops rejected packets that lie in a good packet's padding: they are stale bytes, or a hole that
 * an earlier run closed. */
static void forget_padding(struct nd_repair_file *file)
{
	size_t count = file->rejected.count, next = 0;

	nd_list_sort(&file->rejected, by_offset);
	file->rejected.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct nd_found_packet packet = file->rejected.items[i];

		while (next < file->packets.count &&
		       file->packets.items[next].offset < packet.offset)
			next++;

		const struct nd_found_packet *earlier =
			next > 0 ? &file->packets.items[next - 1] : NULL;
		if (!earlier || earlier->offset + nd_found_packet_extent(earlier) <= packet.offset)
			file->rejected.items[file->rejected.count++] = packet;
	}
}

/* A disk image may begin with zeros too, or hold a copy of the trace. So unless the file begins as
 * a packet of this trace does, a mark, a ring or an index must say that it is a stream. */
static int check_is_stream(const struct scan *scan, struct nd_error *err)
{
	struct nd_packet_header expected = {.magic = ND_PACKET_MAGIC}, start;
	size_t size = MIN(scan->file->size, offsetof(struct nd_packet_header, stream_class));
	bool is_named = scan->file->crashed || scan->has_index;

	uuid_copy(expected.trace_uuid, scan->ctx->folder->trace->uuid);
	if (nd_file_read_at(scan->fd, &start, size, 0, err) < 0)
		return err->code;
	if (memcmp(&start, &expected, size) == 0 || (is_named && nd_is_all_zeros(&start, size)))
		return 0;
	if (is_named && nd_scan_first_header(scan->fd, UINT64_MAX, &start, err) == 1 &&
	    memcmp(&start, &expected, size) == 0)
		return 0;
	return nd_reject(err, -EBADMSG, "left alone, as it is no stream of this trace");
}

static int check_acknowledged(const struct scan *scan, struct nd_error *err)
{
	uint64_t sound = 0;

	for (ND_EACH(packet, &scan->file->packets))
		if (packet->offset == sound)
			sound += nd_found_packet_extent(packet);
	for (ND_EACH(entry, &scan->index)) {
		uint64_t end = be64toh(entry->offset) + be64toh(entry->packet_bits) / 8;

		if (end > sound &&
		    nd_is_checkpoint(&scan->ctx->resumable, end, be64toh(entry->end)))
			return nd_reject(
				err, -EUCLEAN,
				"left alone, as it is damaged at byte %" PRIu64
				", before its checkpoint; once its sender has finished, delete the session's state",
				sound);
	}
	return 0;
}

int nd_scan_file(const struct nd_repair_ctx *ctx, struct nd_repair_file *file, int fd,
		 struct nd_error *err)
{
	ND_CLEANUP(scan_deinit) struct scan scan = {.ctx = ctx, .file = file, .fd = fd};

	if (size_of(fd, &file->size, err) < 0)
		return err->code;
	scan.has_index = nd_index_read(ctx, file->name, &scan.index);
	/* Reading ahead of a header would fetch the events. */
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);

	if (check_is_stream(&scan, err) < 0)
		return err->code;

	int damaged = is_damaged(&scan, err);
	if (damaged < 0)
		return damaged;
	file->crashed |= damaged;
	if (find_packets(&scan, err) < 0 || verify_packets(&scan, err) < 0)
		return err->code;
	if (!file->crashed)
		return 0;
	reject_misplaced(file);
	forget_padding(file);
	return check_acknowledged(&scan, err);
}
