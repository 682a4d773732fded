/* SPDX-License-Identifier: GPL-2.0-only */
/* Where things are in an LTTng-UST ring's file. Reading counters from the mapping saves a
 * system call each, and is the only way to ask about a packet without the library sleeping on it.
 *
 * The file is a control block and per-slot tables, then the packets, then more tables. Its writers
 * can change all of it, so offsets come from a copy made before any of them had the file. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

/* The start of the control block, which the tracer declares for lttng-crash. */
struct __attribute__((packed)) nd_crash_header {
	uint8_t magic[16];
	uint64_t file_size;
	uint16_t byte_order, major, minor;
	uint8_t word_size, tracer;
	uint32_t produced_at, consumed_at;
	uint32_t hot_at, sequence_within_hot;
	uint32_t ids_at, id_within_entry;
	uint32_t table_at, descriptor_within_entry;
	uint32_t data_within_descriptor;
	uint32_t content_size_at, packet_size_at;
	uint8_t widths[8];
	uint32_t hot_stride, id_stride, table_stride;
	uint64_t capacity, packet_size, packet_count;
	uint32_t mode;
};

_Static_assert(sizeof(struct nd_crash_header) == 124, "the crash header");

/* Offsets in the control block. */
enum {
	ND_UST_PRODUCED = 128,
	ND_UST_CONSUMED = 152,
	ND_UST_LAST_ACTIVITY = 168, /* a time, from version 1 */
	ND_UST_READER_ID = 192,	    /* the spare sub-buffer, or the one that the reader holds */
	ND_UST_CPU = 264,	    /* 4 bytes; -1 if all CPUs share the ring */
	ND_UST_LOSS_COUNTER_COUNT = 3,
};

enum {
	/* From a slot's hot counter. */
	ND_UST_IN_ORDER = 8, /* its count of bytes committed in order */
	ND_UST_OWNER = 16,   /* the writer that is in it, from version 1 */

	/* Within a sub-buffer's descriptor. */
	ND_UST_USED_SIZE = 24,
	ND_UST_END_TIME = 72, /* from version 1; before, a table has it by slot */
};

/* By the crash header's major version: 0 up to LTTng-UST 2.14, and 1 from 2.15. */
struct nd_ust_version {
	size_t readers, loss_counters; /* offsets in the control block */
	size_t control_block_used;     /* its size depends on that of a cache line */
	size_t descriptor_size;
	size_t end_time_size, delivery_size; /* in those tables, for each slot */
	bool always_uses_ids; /* otherwise a slot's sub-buffer is fixed in discard mode */
	bool has_owners;      /* one writer at a time is in a packet, and signs it */
};

extern const struct nd_ust_version nd_ust_versions[2];

/* NULL if it is unknown. */
const struct nd_ust_version *nd_ust_version_of(const struct nd_crash_header *header);

struct nd_ust_layout {
	struct nd_ust_version version;
	uint64_t packet_size, packet_count;
	uint64_t buffer_count; /* one more than packets if slots name theirs by an id */
	size_t file_size;
	size_t counter_stride;
	size_t hot, cold, end_times, descriptor_table, data, descriptors, ids, deliveries;
	uint8_t *pristine; /* the file without its packets */
};

/* Exact for x86-64. Saturates instead of overflowing. */
uint64_t nd_ust_file_size(const struct nd_ust_version *version, uint64_t packet_size,
			  uint64_t packet_count);

/* From a file that the library has just made. Fails if it is not laid out as we know. */
int nd_ust_layout_init(struct nd_ust_layout *layout, int fd, uint64_t packet_size,
		       uint64_t packet_count, bool overwrite, struct nd_error *err);
void nd_ust_layout_deinit(struct nd_ust_layout *layout);
size_t nd_ust_layout_pristine_size(const struct nd_ust_layout *layout);

/* True if the parts that never change, which the library follows, are as they were made. */
bool nd_ust_layout_intact(const struct nd_ust_layout *layout, const uint8_t *mapping);

/* Replaces the mapping with private memory that looks like a new ring, so that the library can take
 * it down whatever became of the file. */
void nd_ust_layout_detach(const struct nd_ust_layout *layout, uint8_t *mapping);
