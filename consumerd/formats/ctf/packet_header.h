/* SPDX-License-Identifier: GPL-2.0-only */
/* How both LTTng tracers begin each packet, in the machine's byte order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "consumerd/formats/ctf/packet_facts.h"

#define ND_PACKET_MAGIC 0xC1FC1FC1
#define ND_METADATA_MAGIC 0x75D11D57

enum {
	ND_UUID_SIZE = 16
};

struct __attribute__((packed)) nd_packet_header {
	uint32_t magic;
	uint8_t trace_uuid[ND_UUID_SIZE];
	uint32_t stream_class;
	uint64_t instance;
	uint64_t begin, end;
	uint64_t content_bits, packet_bits;
	uint64_t sequence;
	uint64_t discarded;
	uint32_t cpu; /* or the first event's bytes, in a ring that all CPUs share */
};

static inline size_t nd_packet_header_size(bool has_cpu)
{
	return has_cpu ? sizeof(struct nd_packet_header) : offsetof(struct nd_packet_header, cpu);
}

struct __attribute__((packed)) nd_metadata_header {
	uint32_t magic;
	uint8_t trace_uuid[ND_UUID_SIZE];
	uint32_t checksum;
	uint32_t content_bits, packet_bits;
	uint8_t compression, encryption, checksum_scheme;
	uint8_t major, minor;
};

/* Whether it is that of a padded packet that fits in `capacity` bytes. */
bool nd_packet_header_is_sound(const struct nd_packet_header *header, uint64_t capacity,
			       size_t page_size);

/* Whole pages. */
size_t nd_packet_padded_size(size_t content_size);

struct nd_packet_facts nd_packet_header_facts(const struct nd_packet_header *header);
