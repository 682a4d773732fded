/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a trace's packets keep their sizes, times and numbers. CTF leaves that to each trace's
 * metadata: the same magic number begins packets of quite different layouts. */
#pragma once

#include "consumerd/formats/ctf/packet_facts.h"
#include "consumerd/formats/ctf/packet_header.h"

enum nd_ctf_field {
	ND_CTF_MAGIC,
	ND_CTF_UUID,
	ND_CTF_STREAM_CLASS,
	ND_CTF_INSTANCE,
	ND_CTF_BEGIN,
	ND_CTF_END,
	ND_CTF_CONTENT_BITS,
	ND_CTF_PACKET_BITS,
	ND_CTF_SEQUENCE,
	ND_CTF_DISCARDED,
	ND_CTF_CPU,
	ND_CTF_FIELD_COUNT
};

enum {
	ND_CTF_MAX_HEADER = 512,
	ND_CTF_HEAD_SIZE = 32 * 1024, /* tracers declare all but their classes within this much */
	ND_CTF_MAX_MIXED_CLASSES = 1024,
};

enum nd_ctf_layout_kind {
	ND_LAYOUT_UNSTATED, /* the text ends too soon to say; the fields are then LTTng's */
	ND_LAYOUT_LTTNG,    /* struct nd_packet_header, or a 32-bit tracer's shorter one */
	ND_LAYOUT_OTHER,
	ND_LAYOUT_UNREADABLE, /* not integers at fixed bytes, or not the same in every stream */
};

struct nd_ctf_layout {
	enum nd_ctf_layout_kind kind;
	bool big_endian;
	size_t header_size; /* with the context; see nd_ctf_header_size */
	struct {
		uint16_t at, size; /* in bytes; the size is 0 if packets lack the field */
	} fields[ND_CTF_FIELD_COUNT];

	/* A bit for each of LTTng's stream classes whose one ring all CPUs share. */
	uint8_t lacks_cpu[ND_CTF_MAX_MIXED_CLASSES / 8];
};

struct nd_ctf_packet {
	uint64_t offset, size;
	struct nd_packet_facts facts; /* 0 for what the layout lacks */
};

bool nd_ctf_is_per_channel(const struct nd_ctf_layout *layout, uint64_t stream_class);
size_t nd_ctf_header_size(const struct nd_ctf_layout *layout, uint64_t stream_class);

/* Whether the metadata says that packets begin as struct nd_packet_header does on this machine. */
bool nd_ctf_layout_is_native(const struct nd_ctf_layout *layout);

/* Whether `header_size` bytes begin a packet. If so, fills in all of it but its offset. A packet
 * that does not state its size takes all of `room`. */
bool nd_ctf_packet_parse(const struct nd_ctf_layout *layout, const void *header, uint64_t room,
			 struct nd_ctf_packet *packet);

/* Whether a packet can have these sizes. */
bool nd_ctf_sizes_fit(const struct nd_ctf_layout *layout, uint64_t content_bits,
		      uint64_t packet_bits);

/* For the two syntaxes, which build a layout from a trace's header and each stream's context. */

struct nd_ctf_structure {
	uint64_t alignment; /* in bytes, as all of these are */
	size_t count;
	struct nd_ctf_member {
		enum nd_ctf_field field; /* ND_CTF_FIELD_COUNT for any other */
		uint16_t size, alignment;
	} members[ND_CTF_MAX_HEADER];
};

/* These two return false if the packet header would be too large. */
bool nd_ctf_structure_add(struct nd_ctf_structure *structure, enum nd_ctf_field field,
			  uint64_t size, uint64_t alignment);
bool nd_ctf_layout_append(struct nd_ctf_layout *layout, const struct nd_ctf_structure *structure);

/* `all` begins as zeros, and is then the layout of the streams so far. */
void nd_ctf_layout_add_stream(struct nd_ctf_layout *all, const struct nd_ctf_layout *stream,
			      uint64_t stream_class);

/* Of ND_LAYOUT_UNSTATED. */
struct nd_ctf_layout nd_ctf_unstated_layout(void);

/* Of a trace that declares no stream yet, or needs none. */
struct nd_ctf_layout nd_ctf_layout_without_streams(const struct nd_ctf_layout *header,
						   bool has_events);
