/* SPDX-License-Identifier: GPL-2.0-only */
/* The input gives the file of an LTTng-UST ring, which the daemon and `recover` each read: two
 * bytes of size, then runs of bytes, each after two bytes of offset and one of length. The rest is
 * zeros, so that no mutation is spent on events. */
#include "common/cleanup.h"
#include "consumerd/formats/ust/layout.h"
#include "consumerd/sources/lttng/stream/ring.h"
#include "consumerd/tools/recover/survey/ring.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <string.h>

enum {
	PACKET_SIZE = 4096,
};

static void check_header(const uint8_t *slot)
{
	struct nd_packet packet;

	if (!nd_packet_header_read((const struct nd_packet_header *)slot, PACKET_SIZE, &packet))
		return;
	require(packet.size % (size_t)getpagesize() == 0);
	require(packet.size <= nd_packet_padded_size(PACKET_SIZE));
	require(packet.facts.content_bits / 8 >= nd_packet_header_size(false));
	require(packet.facts.content_bits / 8 <= packet.size);
}

/* The daemon reads the mapping at these offsets, with no further check. */
static void check_layout(int fd, const uint8_t *file, size_t size, uint64_t packet_count,
			 bool overwrite)
{
	ND_CLEANUP(nd_ust_layout_deinit) struct nd_ust_layout layout = {0};
	struct nd_error err;

	if (nd_ust_layout_init(&layout, fd, PACKET_SIZE, packet_count, overwrite, &err) < 0)
		return;

	const size_t in_order[] = {
		layout.hot,	    layout.cold, layout.descriptor_table, layout.data,
		layout.descriptors, layout.ids,	 layout.deliveries,
	};
	for (size_t i = 1; i < ND_ARRAY_SIZE(in_order); i++)
		require(in_order[i - 1] < in_order[i]);
	require(layout.end_times + packet_count * layout.version.end_time_size <=
		layout.descriptor_table);
	require(layout.deliveries + packet_count * layout.version.delivery_size <= size);
	require(nd_ust_layout_intact(&layout, file));
	for (size_t buffer = 0; buffer < layout.buffer_count; buffer++)
		check_header(file + layout.data + buffer * PACKET_SIZE);
}

static void check_packets(const nd_found_packets *packets, const uuid_t uuid, size_t file_size)
{
	for (ND_EACH(packet, packets)) {
		uint64_t content = nd_found_packet_content(packet);

		require(packet == packets->items || nd_by_sequence(packet - 1, packet) < 0);
		require(memcmp(packet->header.trace_uuid, uuid, ND_UUID_SIZE) == 0);
		require(content >= nd_packet_header_size(!packet->lacks_cpu) &&
			content <= nd_found_packet_extent(packet));
		require(nd_found_packet_extent(packet) % ND_PACKET_ALIGNMENT == 0);
		require(nd_found_packet_extent(packet) <= file_size);
		(void)*(volatile uint8_t *)&packet->bytes[content - 1]; /* for ASan to judge */
	}
}

static void check_recovery(int fd, size_t size)
{
	ND_CLEANUP(nd_crashed_ring_deinit) struct nd_crashed_ring ring = {0};
	struct nd_packet_header header;
	struct nd_error err;

	if (!nd_is_ring(fd) || nd_crashed_ring_identify(fd, &header, &err) < 0)
		return;
	require(nd_crashed_ring_read(&ring, fd, header.trace_uuid, &err) == 0);
	require(ring.unreadable <= size / ND_PACKET_ALIGNMENT);
	check_packets(&ring.packets, header.trace_uuid, size);
}

static void fill(uint8_t *file, size_t size, struct fuzz_input runs)
{
	while (runs.size > 0) {
		size_t offset = fuzz_take_number(&runs, 2);
		struct fuzz_input run = fuzz_take_bytes(&runs, fuzz_take_number(&runs, 1));

		if (offset < size)
			memcpy(file + offset, run.bytes, MIN(run.size, size - offset));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct fuzz_input input = {bytes, size};
	size_t file_size = fuzz_take_number(&input, 2);
	ND_CLEANUP(nd_freep) uint8_t *file = calloc(1, MAX(file_size, 1));

	require(file);
	fill(file, file_size, input);
	scratch_reset();

	ND_CLEANUP(nd_closep) int fd = scratch_create("ring", file, file_size);
	for (uint64_t packet_count = 2; packet_count <= 4; packet_count *= 2) {
		check_layout(fd, file, file_size, packet_count, false);
		check_layout(fd, file, file_size, packet_count, true);
	}
	check_recovery(fd, file_size);
	return 0;
}
