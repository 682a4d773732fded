/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/ctf/layout.h"

#include "common/macros.h"

#include <endian.h>
#include <string.h>

static const bool host_is_big_endian = BYTE_ORDER == BIG_ENDIAN;

/* The count of discarded events is the tracer's `unsigned long`. */
static struct nd_ctf_layout lttng_layout(uint16_t counter_size, bool has_cpu, bool big_endian)
{
	const uint16_t sizes[ND_CTF_FIELD_COUNT] = {4, ND_UUID_SIZE, 4, 8, 8, 8, 8, 8,
						    8, counter_size, 4};
	struct nd_ctf_layout layout = {.big_endian = big_endian};

	for (size_t i = 0; i < (has_cpu ? ND_CTF_FIELD_COUNT : ND_CTF_CPU); i++) {
		layout.fields[i].at = (uint16_t)layout.header_size;
		layout.fields[i].size = sizes[i];
		layout.header_size += sizes[i];
	}
	return layout;
}

static bool is_same(const struct nd_ctf_layout *first, const struct nd_ctf_layout *second)
{
	return first->header_size == second->header_size &&
	       first->big_endian == second->big_endian &&
	       memcmp(first->fields, second->fields, sizeof(first->fields)) == 0;
}

bool nd_ctf_structure_add(struct nd_ctf_structure *structure, enum nd_ctf_field field,
			  uint64_t size, uint64_t alignment)
{
	if (size == 0 || MAX(size, alignment) > ND_CTF_MAX_HEADER ||
	    structure->count == ND_ARRAY_SIZE(structure->members))
		return false;
	structure->members[structure->count++] =
		(struct nd_ctf_member){field, (uint16_t)size, (uint16_t)MAX(alignment, 1)};
	structure->alignment = MAX(structure->alignment, alignment);
	return true;
}

bool nd_ctf_layout_append(struct nd_ctf_layout *layout, const struct nd_ctf_structure *structure)
{
	if (structure->alignment > ND_CTF_MAX_HEADER)
		return false;

	uint64_t at = ND_ROUND_UP(layout->header_size, MAX(structure->alignment, 1));
	for (size_t i = 0; i < structure->count; i++) {
		const struct nd_ctf_member *member = &structure->members[i];

		at = ND_ROUND_UP(at, member->alignment);
		if (member->field < ND_CTF_FIELD_COUNT) {
			layout->fields[member->field].at = (uint16_t)at;
			layout->fields[member->field].size = member->size;
		}
		at += member->size;
		if (at > ND_CTF_MAX_HEADER)
			return false;
	}
	layout->header_size = at;
	return at <= ND_CTF_MAX_HEADER;
}

void nd_ctf_layout_add_stream(struct nd_ctf_layout *all, const struct nd_ctf_layout *stream,
			      uint64_t stream_class)
{
	const uint16_t counter_size = stream->fields[ND_CTF_DISCARDED].size == 4 ? 4 : 8;
	const struct nd_ctf_layout per_cpu = lttng_layout(counter_size, true, stream->big_endian);
	const struct nd_ctf_layout shared = lttng_layout(counter_size, false, stream->big_endian);
	const bool lacks_cpu = is_same(stream, &shared) && stream_class < ND_CTF_MAX_MIXED_CLASSES;

	if (lacks_cpu)
		stream = &per_cpu;
	if (all->kind == ND_LAYOUT_UNSTATED) {
		*all = *stream;
		all->kind = is_same(stream, &per_cpu) ? ND_LAYOUT_LTTNG : ND_LAYOUT_OTHER;
	} else if (!is_same(all, stream)) {
		*all = (struct nd_ctf_layout){.kind = ND_LAYOUT_UNREADABLE};
	}
	if (lacks_cpu)
		setbit(all->lacks_cpu, stream_class);
}

struct nd_ctf_layout nd_ctf_unstated_layout(void)
{
	return lttng_layout(8, true, host_is_big_endian);
}

struct nd_ctf_layout nd_ctf_layout_without_streams(const struct nd_ctf_layout *header,
						   bool has_events)
{
	const struct nd_ctf_layout lttng = lttng_layout(8, true, header->big_endian);
	struct nd_ctf_layout all = {0};

	if (!has_events &&
	    memcmp(header->fields, lttng.fields, ND_CTF_BEGIN * sizeof(*lttng.fields)) == 0)
		return lttng;
	nd_ctf_layout_add_stream(&all, header, 0);
	return all;
}

bool nd_ctf_is_per_channel(const struct nd_ctf_layout *layout, uint64_t stream_class)
{
	return stream_class < ND_CTF_MAX_MIXED_CLASSES && isset(layout->lacks_cpu, stream_class);
}

size_t nd_ctf_header_size(const struct nd_ctf_layout *layout, uint64_t stream_class)
{
	return nd_ctf_is_per_channel(layout, stream_class) ? layout->fields[ND_CTF_CPU].at
							   : layout->header_size;
}

bool nd_ctf_layout_is_native(const struct nd_ctf_layout *layout)
{
	return layout->kind == ND_LAYOUT_LTTNG && layout->big_endian == host_is_big_endian;
}

static uint64_t read_field(const struct nd_ctf_layout *layout, const uint8_t *header,
			   enum nd_ctf_field field, uint64_t if_absent)
{
	const size_t at = layout->fields[field].at, size = layout->fields[field].size;
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | header[at + (layout->big_endian ? i : size - 1 - i)];
	return size > 0 ? value : if_absent;
}

/* LTTng may write a packet without a CPU before the metadata that says so. */
bool nd_ctf_sizes_fit(const struct nd_ctf_layout *layout, uint64_t content_bits,
		      uint64_t packet_bits)
{
	const bool may_lack_cpu =
		layout->kind == ND_LAYOUT_LTTNG || layout->kind == ND_LAYOUT_UNSTATED;
	const uint64_t least = may_lack_cpu ? layout->fields[ND_CTF_CPU].at : layout->header_size;

	return content_bits >= least * 8 && content_bits <= packet_bits && packet_bits > 0 &&
	       packet_bits % 8 == 0;
}

bool nd_ctf_packet_parse(const struct nd_ctf_layout *layout, const void *header, uint64_t room,
			 struct nd_ctf_packet *packet)
{
	uint64_t packet_bits = read_field(layout, header, ND_CTF_PACKET_BITS, room * 8);

	packet->size = packet_bits / 8;
	packet->facts = (struct nd_packet_facts){
		.content_bits = read_field(layout, header, ND_CTF_CONTENT_BITS, packet_bits),
		.begin = read_field(layout, header, ND_CTF_BEGIN, 0),
		.end = read_field(layout, header, ND_CTF_END, 0),
		.discarded = read_field(layout, header, ND_CTF_DISCARDED, 0),
		.stream_class = read_field(layout, header, ND_CTF_STREAM_CLASS, 0),
		.instance = read_field(layout, header, ND_CTF_INSTANCE,
				       read_field(layout, header, ND_CTF_CPU, 0)),
		.sequence = read_field(layout, header, ND_CTF_SEQUENCE, 0),
	};
	return read_field(layout, header, ND_CTF_MAGIC, ND_PACKET_MAGIC) == ND_PACKET_MAGIC &&
	       nd_ctf_sizes_fit(layout, packet->facts.content_bits, packet_bits);
}
