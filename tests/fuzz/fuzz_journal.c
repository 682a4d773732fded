/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is a byte that counts a stream's packets, two bytes to shape each, a byte for how the
 * stream ended, then its loss journal. `report` reads that, and `recover` brings it up to date. */
#include "common/cleanup.h"
#include "consumerd/tools/recover/repair/steps.h"
#include "tests/fuzz/reporting.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define STREAM "chan_0"
#define JOURNAL "." STREAM ".journal"
#define CRASH_ENTRY "{\"type\":\"loss\",\"cause\":\"crash\",\"begin\":"
#define METADATA "\nclock {\n\tfreq = 1000000000;\n};\n"

enum {
	MAX_PACKETS = 7,
	PACKET_PERIOD = 1000000,
};

enum shape {
	AFTER_A_HOLE = 1 << 0,
	FROM_THE_RING = 1 << 1,
	CUT = 1 << 2,
	TORN = 1 << 3,
	SKIPPED_SHIFT = 4, /* the other bits count the packets that are missing before it */
};

/* They have no events, or `report` would start a decoder to count some. */
static void add_packets(struct nd_repair_file *file, struct fuzz_input *input)
{
	static uint8_t ring_bytes[1];
	struct nd_packet_header header = {.magic = ND_PACKET_MAGIC,
					  .content_bits = sizeof(header) * 8,
					  .packet_bits = ND_PACKET_ALIGNMENT * 8UL};

	for (uint64_t left = fuzz_take_number(input, 1) % (MAX_PACKETS + 1); left > 0; left--) {
		uint64_t shape = fuzz_take_number(input, 1);

		header.discarded += fuzz_take_number(input, 1);
		header.sequence += shape >> SKIPPED_SHIFT;
		header.begin = (header.sequence + 1) * PACKET_PERIOD;
		header.end = header.begin + PACKET_PERIOD / 2;
		file->size += shape & AFTER_A_HOLE ? ND_PACKET_ALIGNMENT : 0;

		nd_found_packets *list = shape & TORN ? &file->rejected : &file->packets;
		*nd_list_add(list) = (struct nd_found_packet){
			.header = header,
			.offset = file->size,
			.bytes = shape & FROM_THE_RING ? ring_bytes : NULL,
			.cut = shape & CUT,
		};
		file->size += ND_PACKET_ALIGNMENT;
		header.sequence++;
	}
}

static void write_trace(const nd_found_packets *packets)
{
	ND_CLEANUP(nd_closep) int fd = scratch_create(STREAM, "", 0);
	struct nd_error err;

	for (size_t i = 0; i < packets->count; i++)
		require(nd_write_at(fd, &packets->items[i].header, sizeof(struct nd_packet_header),
				    i * ND_PACKET_ALIGNMENT, &err) == 0);
	require(ftruncate(fd, (off_t)packets->count * ND_PACKET_ALIGNMENT) == 0);
	scratch_write("metadata", METADATA, strlen(METADATA));
}

static struct nd_bytes recover(const struct nd_repair_stream *stream, struct nd_stream_end end)
{
	ND_CLEANUP(nd_closep) int folder = open(".", O_RDONLY | O_DIRECTORY);
	const struct nd_repair_ctx ctx = {.recovery = &(struct nd_recovery){0},
					  .folder = &(struct nd_crashed_folder){.path = "."},
					  .fd = folder};
	struct nd_bytes journal = {0};
	struct nd_error err;

	require(nd_losses_record(&ctx, stream, end, &err) == 0);
	require(nd_read_whole_file(folder, JOURNAL, &journal, &err) == 0);
	return journal;
}

/* Recovery may take out its own entries, and lines that the crash cut short or zeroed. */
static void check_lines_kept(struct fuzz_input old, const struct nd_bytes *new)
{
	size_t at = 0;

	for (const uint8_t *end; (end = memchr(old.bytes, '\n', old.size));) {
		struct fuzz_input line = fuzz_take_bytes(&old, (size_t)(end + 1 - old.bytes));

		if (memchr(line.bytes, '\0', line.size) ||
		    strncmp((const char *)line.bytes, CRASH_ENTRY,
			    MIN(line.size, strlen(CRASH_ENTRY))) == 0)
			continue;
		require(at < new->size);

		const char *found = memmem(new->data + at, new->size - at, line.bytes, line.size);
		require(found);
		at = (size_t)(found - new->data) + line.size;
	}
}

static void check_recovery(const struct nd_repair_stream *stream, struct nd_stream_end end,
			   struct fuzz_input journal)
{
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes once = recover(stream, end);
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes twice = recover(stream, end);

	check_lines_kept(journal, &once);
	require(twice.size == once.size); /* no loss is entered twice */
}

/* Where recovery tells what it did. */
__attribute__((constructor)) static void silence_output(void)
{
	require(freopen("/dev/null", "w", stdout));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct fuzz_input input = {bytes, size};
	struct nd_repair_file file = {0};
	const struct nd_repair_stream stream = {.name = STREAM, .files = {&file, 1}};

	add_packets(&file, &input);

	uint64_t ending = fuzz_take_number(&input, 1);
	const struct nd_stream_end end = {
		.ring_read = ending & 1, .cut_off = ending & 2, .packets = ending >> 2};

	scratch_reset();
	write_trace(&file.packets);
	scratch_write(JOURNAL, input.bytes, input.size);
	report_on_scratch();
	check_recovery(&stream, end, input);
	free(file.packets.items);
	free(file.rejected.items);
	return 0;
}
