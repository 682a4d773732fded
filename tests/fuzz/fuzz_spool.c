/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is a byte of flags, then a spool file that an earlier process left. */
#include "common/cleanup.h"
#include "consumerd/net/sender/segment.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <string.h>
#include <xxhash.h>

#define RECORD_MAGIC "NDRECORD"

enum {
	FLAG_REPAIR_CHECKSUMS = 1,
	CHECKSUM_AT = 8,
	HEAD_AT = 16,
};

/* From the last to the first, as one record can lie within another. */
static void repair_checksums(uint8_t *file, size_t size)
{
	struct nd_record_start start;

	for (size_t left = HEAD_AT + sizeof(start); left <= size; left++) {
		uint8_t *frame = file + size - left;

		if (memcmp(frame, RECORD_MAGIC, CHECKSUM_AT) != 0)
			continue;
		memcpy(&start, frame + HEAD_AT, sizeof(start));

		size_t length = MIN(start.head_size + nd_record_body_size(&start), left - HEAD_AT);
		memcpy(frame + CHECKSUM_AT, &(uint64_t){XXH3_64bits(frame + HEAD_AT, length)},
		       sizeof(uint64_t));
	}
}

/* A head may have bytes after its names, which a new encoding leaves out. */
static void check_encoding(const struct nd_tx_record *tx)
{
	const size_t after_size = sizeof(uint16_t);
	struct nd_record record;
	struct nd_error err;

	require(nd_record_decode(tx->head, &record, &err) == 0);

	struct nd_tx_record *again = nd_tx_record_new(&record);
	require(again && again->head_size <= tx->head_size);
	require(again->body_size == tx->body_size);
	require(memcmp(again->head + after_size, tx->head + after_size,
		       again->head_size - after_size) == 0);
	nd_tx_record_free(again);
}

static void check_rewriting(const struct nd_spool *spool, struct nd_tx_record *record)
{
	const struct nd_segment segment = {.number = spool->next_number};
	struct nd_segment_reading reading = {.to = nd_segment_header_size() +
						   nd_segment_room_for(record)};
	struct nd_error err;

	require(nd_segment_append(spool, &segment, 0, &record, 1, &err) == 0);
	require(nd_segment_read(spool, &segment, &reading, &err) == 0);
	require(reading.damaged_bytes == 0 && !cds_list_empty(&reading.records));

	struct nd_tx_record *again =
		cds_list_first_entry(&reading.records, struct nd_tx_record, order);
	require(again->head_size == record->head_size && again->body_size == record->body_size);
	require(memcmp(again->head, record->head, again->head_size) == 0);
	require(memcmp(again->body, record->body, again->body_size) == 0);
	nd_tx_record_free(again);
	require(nd_segment_remove(spool, &segment, &err) == 0);
}

static void read_segment(const struct nd_spool *spool, const struct nd_segment *segment)
{
	struct nd_segment_reading reading = {.to = segment->size};
	uint64_t accounted = MIN(nd_segment_header_size(), segment->size);
	struct nd_tx_record *record, *next;
	struct nd_error err;

	require(nd_segment_read(spool, segment, &reading, &err) == 0);
	cds_list_for_each_entry_safe(record, next, &reading.records, order) {
		accounted += nd_segment_room_for(record);
		check_encoding(record);
		check_rewriting(spool, record);
		nd_tx_record_free(record);
	}
	require(accounted <= segment->size && reading.damaged_bytes == segment->size - accounted);
}

static void leave_segment(struct fuzz_input input)
{
	bool repairs = fuzz_take_number(&input, 1) & FLAG_REPAIR_CHECKSUMS;
	ND_CLEANUP(nd_freep) uint8_t *file = malloc(input.size + 1);

	require(file);
	memcpy(file, input.bytes, input.size);
	if (repairs)
		repair_checksums(file, input.size);
	scratch_write(nd_segment_name(&(struct nd_segment){0}).text, file, input.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const struct nd_spool_settings settings = {.path = ".", .limit = ND_GIB};
	ND_CLEANUP(nd_spool_close) struct nd_spool spool;
	struct nd_segment *segment, *next;
	struct nd_error err;
	CDS_LIST_HEAD(left);

	scratch_reset();
	leave_segment((struct fuzz_input){bytes, size});
	require(nd_spool_open(&spool, &settings, false, &left, &err) == 0);
	cds_list_for_each_entry_safe(segment, next, &left, link) {
		read_segment(&spool, segment);
		free(segment);
	}
	return 0;
}
