/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/ust/layout.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The declared part of the control block, and the references that follow it. */
struct __attribute__((packed)) control_block {
	struct nd_crash_header crash;
	uint8_t unused_0[84];
	uint64_t deliveries_at;
	uint8_t unused_1[24];
	uint64_t data_at;
	uint8_t unused_2[112];
	uint64_t cold_at, unused_3, end_times_at;
};

_Static_assert(offsetof(struct control_block, data_at) == 240, "the control block");
_Static_assert(offsetof(struct control_block, end_times_at) == 376, "the control block");

enum {
	TABLE_ENTRY_SIZE = 16,
	ID_SIZE = 8,
};

struct span {
	size_t offset, size;
};

const struct nd_ust_version nd_ust_versions[2] = {
	{
		.readers = 384,
		.loss_counters = 392,
		.control_block_used = 488,
		.descriptor_size = 64,
		.end_time_size = 8,
		.delivery_size = 8,
	},
	{
		.readers = 368,
		.loss_counters = 376,
		.control_block_used = 472,
		.descriptor_size = 176,
		.delivery_size = 16,
		.always_uses_ids = true,
		.has_owners = true,
	},
};

static const struct span fixed_in_descriptor[] = {{0, 8}, {32, 16}};

const struct nd_ust_version *nd_ust_version_of(const struct nd_crash_header *header)
{
	return header->major < ND_ARRAY_SIZE(nd_ust_versions) ? &nd_ust_versions[header->major]
							      : NULL;
}

uint64_t nd_ust_file_size(const struct nd_ust_version *version, uint64_t packet_size,
			  uint64_t packet_count)
{
	const uint64_t saturated = UINT64_C(1) << 48;

	if (packet_size >= saturated / packet_count)
		return saturated;
	return ND_ROUND_UP(656 + (272 + version->end_time_size) * packet_count,
			   (uint64_t)getpagesize()) +
	       (packet_size + version->descriptor_size) * (packet_count + 1) +
	       (ID_SIZE + version->delivery_size) * packet_count;
}

static size_t end_of_tables(const struct nd_ust_layout *layout)
{
	return layout->deliveries + layout->version.delivery_size * layout->packet_count;
}

static bool is_known(const struct nd_ust_layout *layout, const struct control_block *block)
{
	size_t counters_size = layout->counter_stride * layout->packet_count;
	size_t table_end = layout->descriptor_table + TABLE_ENTRY_SIZE * layout->buffer_count;

	return block->crash.minor == 0 && block->crash.word_size == sizeof(uint64_t) &&
	       block->crash.produced_at == ND_UST_PRODUCED &&
	       block->crash.consumed_at == ND_UST_CONSUMED &&
	       block->crash.sequence_within_hot == ND_UST_IN_ORDER &&
	       block->crash.packet_size == layout->packet_size &&
	       block->crash.packet_count == layout->packet_count &&
	       layout->hot >= layout->version.control_block_used &&
	       layout->hot % sizeof(uint64_t) == 0 && layout->counter_stride > ND_UST_OWNER &&
	       layout->counter_stride % TABLE_ENTRY_SIZE == 0 &&
	       layout->cold == layout->hot + counters_size &&
	       layout->end_times == layout->cold + counters_size &&
	       layout->descriptor_table ==
		       layout->end_times + layout->version.end_time_size * layout->packet_count &&
	       layout->data == ND_ROUND_UP(table_end, (size_t)getpagesize()) &&
	       block->crash.ids_at == (uint32_t)layout->ids &&
	       block->deliveries_at == layout->deliveries &&
	       end_of_tables(layout) <= layout->file_size;
}

/* Without ids, the file goes on for one more sub-buffer that nothing uses. */
static size_t tail_size(const struct nd_ust_layout *layout)
{
	return end_of_tables(layout) - layout->descriptors;
}

size_t nd_ust_layout_pristine_size(const struct nd_ust_layout *layout)
{
	return layout->data + tail_size(layout);
}

static int copy_pristine(struct nd_ust_layout *layout, int fd, struct nd_error *err)
{
	layout->pristine = malloc(nd_ust_layout_pristine_size(layout));
	if (!layout->pristine)
		return nd_fail(err, -ENOMEM, "reading a ring");
	if (pread(fd, layout->pristine, layout->data, 0) != (ssize_t)layout->data ||
	    pread(fd, layout->pristine + layout->data, tail_size(layout),
		  (off_t)layout->descriptors) != (ssize_t)tail_size(layout))
		return nd_fail(err, -EIO, "reading a ring");
	return 0;
}

int nd_ust_layout_init(struct nd_ust_layout *layout, int fd, uint64_t packet_size,
		       uint64_t packet_count, bool overwrite, struct nd_error *err)
{
	struct control_block block;
	struct stat status;

	if (fstat(fd, &status) < 0 || pread(fd, &block, sizeof(block), 0) != sizeof(block))
		return nd_fail(err, -EIO, "reading a ring");

	const struct nd_ust_version *version = nd_ust_version_of(&block.crash);
	if (!version)
		return nd_reject(
			err, -EPROTO,
			"this liblttng-ust-ctl makes rings of version %u, which numadrain does not know",
			block.crash.major);

	*layout = (struct nd_ust_layout){
		.version = *version,
		.packet_size = packet_size,
		.packet_count = packet_count,
		.buffer_count = packet_count + (overwrite || version->always_uses_ids),
		.file_size = (size_t)status.st_size,
		.counter_stride = block.crash.hot_stride,
		.hot = block.crash.hot_at,
		.cold = block.cold_at,
		.end_times = version->end_time_size ? block.end_times_at : block.crash.table_at,
		.descriptor_table = block.crash.table_at,
		.data = block.data_at,
	};
	layout->descriptors = layout->data + packet_size * layout->buffer_count;
	layout->ids = layout->descriptors + version->descriptor_size * layout->buffer_count;
	layout->deliveries = layout->ids + ID_SIZE * layout->packet_count;
	if (!is_known(layout, &block))
		return nd_reject(
			err, -EPROTO,
			"this liblttng-ust-ctl does not lay out rings as LTTng-UST 2.13 to 2.16 do");
	return copy_pristine(layout, fd, err);
}

void nd_ust_layout_deinit(struct nd_ust_layout *layout)
{
	free(layout->pristine);
	layout->pristine = NULL;
}

static bool spans_match(const struct span *spans, size_t count, const uint8_t *a, const uint8_t *b)
{
	for (size_t i = 0; i < count; i++)
		if (memcmp(a + spans[i].offset, b + spans[i].offset, spans[i].size) != 0)
			return false;
	return true;
}

bool nd_ust_layout_intact(const struct nd_ust_layout *layout, const uint8_t *mapping)
{
	const struct nd_ust_version *version = &layout->version;
	const struct span fixed_in_control_block[] = {
		{0, 128},
		{136, 16},
		{176, 16},
		{200, 68},
		{352, version->readers - 352},
		{version->control_block_used - 16, 16},
	};
	struct span table = {layout->descriptor_table, TABLE_ENTRY_SIZE * layout->buffer_count};

	if (!spans_match(fixed_in_control_block, ND_ARRAY_SIZE(fixed_in_control_block), mapping,
			 layout->pristine) ||
	    !spans_match(&table, 1, mapping, layout->pristine))
		return false;

	for (size_t at = 0; at < version->descriptor_size * layout->buffer_count;
	     at += version->descriptor_size)
		if (!spans_match(fixed_in_descriptor, ND_ARRAY_SIZE(fixed_in_descriptor),
				 mapping + layout->descriptors + at,
				 layout->pristine + layout->data + at))
			return false;
	return true;
}

void nd_ust_layout_detach(const struct nd_ust_layout *layout, uint8_t *mapping)
{
	if (mmap(mapping, layout->file_size, PROT_READ | PROT_WRITE,
		 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
		return;
	memcpy(mapping, layout->pristine, layout->data);
	memcpy(mapping + layout->descriptors, layout->pristine + layout->data, tail_size(layout));
}
