/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/segment.h"

#include "common/cleanup.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define XXH_STATIC_LINKING_ONLY /* for a state on the stack */
#include <xxhash.h>

#define FORMAT_NAME "numadrain-spool "
#define HEADER FORMAT_NAME "1\n"
#define RECORD_MAGIC "NDRECORD"

struct frame {
	char magic[8];	   /* for finding the next record after damage */
	uint64_t checksum; /* XXH3 of the head and the body */
};

uint64_t nd_segment_header_size(void)
{
	return strlen(HEADER);
}

uint64_t nd_segment_room_for(const struct nd_tx_record *record)
{
	return sizeof(struct frame) + record->head_size + record->body_size;
}

static int open_segment(const struct nd_spool *spool, const struct nd_segment *segment, int flags)
{
	return openat(spool->folder, nd_segment_name(segment).text, flags | O_NOFOLLOW | O_CLOEXEC,
		      0600);
}

static int fail(const struct nd_spool *spool, const struct nd_segment *segment, const char *doing,
		struct nd_error *err)
{
	return nd_fail(err, -errno, "%s %s/%s", doing, spool->path, nd_segment_name(segment).text);
}

static uint64_t checksum_of(const struct nd_tx_record *record)
{
	XXH3_state_t state;

	XXH3_INITSTATE(&state);
	XXH3_64bits_reset(&state);
	XXH3_64bits_update(&state, record->head, record->head_size);
	for (size_t done = 0, size; done < record->body_size; done += size) {
		const uint8_t *run = nd_tx_record_run(record, done, &size);

		XXH3_64bits_update(&state, run, size);
	}
	return XXH3_64bits_digest(&state);
}

static void write_record(const struct nd_tx_record *record, FILE *out)
{
	struct frame frame = {.checksum = checksum_of(record)};

	memcpy(frame.magic, RECORD_MAGIC, sizeof(frame.magic));
	fwrite(&frame, sizeof(frame), 1, out);
	fwrite(record->head, record->head_size, 1, out);
	for (size_t done = 0, size; done < record->body_size; done += size) {
		const uint8_t *run = nd_tx_record_run(record, done, &size);

		fwrite(run, size, 1, out);
	}
}

/* Sets errno. */
static bool write_records(int fd, uint64_t end, struct nd_tx_record *const *records, size_t count)
{
	ND_CLEANUP(nd_closep) int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	FILE *out = copy < 0 || lseek(fd, (off_t)end, SEEK_SET) < 0 ? NULL : fdopen(copy, "w");

	if (!out)
		return false;
	nd_take_fd(&copy);
	if (end == 0)
		fputs(HEADER, out);
	for (size_t i = 0; i < count && !ferror(out); i++)
		write_record(records[i], out);

	bool failed = ferror(out);
	return fclose(out) == 0 && !failed;
}

int nd_segment_append(const struct nd_spool *spool, const struct nd_segment *segment, uint64_t end,
		      struct nd_tx_record *const *records, size_t count, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int fd = open_segment(spool, segment, O_WRONLY | (end ? 0 : O_CREAT));

	if (fd < 0)
		return fail(spool, segment, "opening", err);
	if (!write_records(fd, end, records, count) || fdatasync(fd) < 0 ||
	    (end == 0 && fsync(spool->folder) < 0)) {
		fail(spool, segment, "writing", err);
		if (ftruncate(fd, (off_t)end) < 0)
			fail(spool, segment, "cutting back", err);
		return err->code;
	}
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

/* Its size with its frame, or 0 if there is no whole record at `bytes`. */
static size_t measure_record(const uint8_t *bytes, size_t left)
{
	const uint8_t *head = bytes + sizeof(struct frame);
	struct nd_record_start start;
	struct nd_record record;
	struct nd_error ignored;
	struct frame frame;

	if (left < sizeof(frame) + sizeof(start))
		return 0;
	memcpy(&frame, bytes, sizeof(frame));
	memcpy(&start, head, sizeof(start));

	size_t size = start.head_size + nd_record_body_size(&start);
	if (size > left - sizeof(frame) || start.kind == ND_RECORD_HEARTBEAT ||
	    nd_record_check_start(&start, &ignored) < 0 ||
	    XXH3_64bits(head, size) != frame.checksum ||
	    nd_record_decode(head, &record, &ignored) < 0)
		return 0;
	return sizeof(frame) + size;
}

static bool parse_records(const uint8_t *bytes, size_t size, struct nd_segment_reading *reading)
{
	const uint8_t *end = bytes + size, *next;

	for (const uint8_t *at = bytes; at < end; at = next) {
		size_t length = measure_record(at, (size_t)(end - at));

		if (length == 0) {
			next = memmem(at + 1, (size_t)(end - at) - 1, RECORD_MAGIC,
				      strlen(RECORD_MAGIC))
				       ?: end;
			continue;
		}

		const uint8_t *head = at + sizeof(struct frame);
		uint16_t head_size;
		memcpy(&head_size, head, sizeof(head_size));
		struct nd_tx_record *record = nd_tx_record_from_bytes(head, head + head_size);
		if (!record)
			return false;
		cds_list_add_tail(&record->order, &reading->records);
		reading->damaged_bytes -= length;
		next = at + length;
	}
	return true;
}

/* As pread, which stops short of 2 GiB. */
static ssize_t read_up_to(int fd, uint8_t *bytes, size_t size, uint64_t offset)
{
	size_t done = 0;
	ssize_t got;

	while ((got = pread(fd, bytes + done, size - done, (off_t)(offset + done))) > 0)
		done += (size_t)got;
	return got < 0 ? got : (ssize_t)done;
}

int nd_segment_read(const struct nd_spool *spool, const struct nd_segment *segment,
		    struct nd_segment_reading *reading, struct nd_error *err)
{
	uint64_t from = MAX(reading->from, nd_segment_header_size());

	CDS_INIT_LIST_HEAD(&reading->records);
	reading->damaged_bytes = reading->to - MIN(from, reading->to);
	if (reading->damaged_bytes == 0)
		return 0;

	ND_CLEANUP(nd_freep) uint8_t *bytes = malloc(reading->to - from);
	ND_CLEANUP(nd_closep) int fd = bytes ? open_segment(spool, segment, O_RDONLY) : -1;
	ssize_t size = fd < 0 ? -1 : read_up_to(fd, bytes, reading->to - from, from);
	if (size < 0 || !parse_records(bytes, (size_t)size, reading))
		return fail(spool, segment, "reading", err);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

int nd_segment_remove(const struct nd_spool *spool, const struct nd_segment *segment,
		      struct nd_error *err)
{
	if (unlinkat(spool->folder, nd_segment_name(segment).text, 0) < 0 && errno != ENOENT)
		return fail(spool, segment, "removing", err);
	return 0;
}

bool nd_segment_is_of_later_version(const struct nd_spool *spool, const struct nd_segment *segment)
{
	ND_CLEANUP(nd_closep) int fd = open_segment(spool, segment, O_RDONLY);
	char header[32] = "";

	return fd >= 0 && read(fd, header, sizeof(header) - 1) > 0 &&
	       nd_starts_with(header, FORMAT_NAME) &&
	       strtoul(header + strlen(FORMAT_NAME), NULL, 10) > 1;
}
