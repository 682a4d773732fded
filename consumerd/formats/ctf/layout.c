/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/ctf/layout.h"

#include "common/macros.h"

#include <endian.h>
#include <string.h>

static const char *const field_names[ND_CTF_FIELD_COUNT] = {
	[ND_CTF_MAGIC] = "magic",
	[ND_CTF_UUID] = "uuid",
	[ND_CTF_STREAM_CLASS] = "stream_id",
	[ND_CTF_INSTANCE] = "stream_instance_id",
	[ND_CTF_BEGIN] = "timestamp_begin",
	[ND_CTF_END] = "timestamp_end",
	[ND_CTF_CONTENT_BITS] = "content_size",
	[ND_CTF_PACKET_BITS] = "packet_size",
	[ND_CTF_SEQUENCE] = "packet_seq_num",
	[ND_CTF_DISCARDED] = "events_discarded",
	[ND_CTF_CPU] = "cpu_id",
};

static const bool host_is_big_endian = BYTE_ORDER == BIG_ENDIAN;

/* The count of discarded events is the tracer's `unsigned long`. */
static struct nd_ctf_layout lttng_layout(uint16_t counter_size, bool big_endian)
{
	const uint16_t sizes[ND_CTF_FIELD_COUNT] = {4, ND_UUID_SIZE, 4, 8, 8, 8, 8, 8,
						    8, counter_size, 4};
	struct nd_ctf_layout layout = {.big_endian = big_endian};

	for (size_t i = 0; i < ND_CTF_FIELD_COUNT; i++) {
		layout.fields[i].at = (uint16_t)layout.header_size;
		layout.fields[i].size = sizes[i];
		layout.header_size += sizes[i];
	}
	return layout;
}

static bool is_same(const struct nd_ctf_layout *first, const struct nd_ctf_layout *second)
{
	return first->header_size == second->header_size &&
	       memcmp(first->fields, second->fields, sizeof(first->fields)) == 0;
}

/* The attributes of an integer that is written out, or named by an alias in `head`. */
static struct nd_tsdl find_integer(struct nd_tsdl head, struct nd_tsdl type)
{
	if (nd_tsdl_skip(&type, "integer"))
		return nd_tsdl_next_body(&type);
	for (struct nd_tsdl alias; nd_tsdl_next_statement(&head, &alias);) {
		if (!nd_tsdl_skip(&alias, "typealias integer"))
			continue;

		struct nd_tsdl attributes = nd_tsdl_next_body(&alias);
		if (nd_tsdl_skip(&alias, ":=") && nd_tsdl_equal(alias, type))
			return attributes;
	}
	return (struct nd_tsdl){0};
}

/* What follows `struct` or `struct NAME` where the type is defined. */
static struct nd_tsdl find_structure(struct nd_tsdl head, struct nd_tsdl type)
{
	struct nd_tsdl name;

	if (!nd_tsdl_skip(&type, "struct"))
		return (struct nd_tsdl){0};
	if (nd_tsdl_skip(&(struct nd_tsdl){type.at, type.end}, "{"))
		return type;
	for (struct nd_tsdl definition; nd_tsdl_next_statement(&head, &definition);)
		if (nd_tsdl_skip(&definition, "struct") && nd_tsdl_next_token(&definition, &name) &&
		    nd_tsdl_equal(name, type))
			return definition;
	return (struct nd_tsdl){0};
}

struct member {
	struct nd_tsdl name;
	uint64_t size, alignment; /* in bytes */
	bool is_array;
};

/* `TYPE NAME` or `TYPE NAME[COUNT]`. */
static bool read_member(struct nd_tsdl head, struct nd_tsdl text, bool big_endian,
			struct member *member)
{
	struct nd_tsdl rest = text, token;

	*member = (struct member){.alignment = 1};
	while (!member->is_array && nd_tsdl_next_token(&rest, &token)) {
		member->is_array = *token.at == '[';
		if (!member->is_array)
			member->name = token;
	}
	if (!member->name.at)
		return false;

	struct nd_tsdl integer = find_integer(head, (struct nd_tsdl){text.at, member->name.at});
	struct nd_tsdl order = nd_tsdl_value(integer, "byte_order");
	uint64_t bits = nd_tsdl_number(nd_tsdl_value(integer, "size"));
	uint64_t alignment = nd_tsdl_number(nd_tsdl_value(integer, "align"));
	uint64_t count = member->is_array ? nd_tsdl_number(rest) : 1;

	member->size = bits / 8 * count;
	member->alignment = MAX(alignment / 8, 1);
	return bits > 0 && bits <= 64 && bits % 8 == 0 && count > 0 && count <= ND_CTF_MAX_HEADER &&
	       member->alignment <= ND_CTF_MAX_HEADER &&
	       (!order.at || nd_tsdl_is(order, "native") ||
		nd_tsdl_is(order, big_endian ? "be" : "le"));
}

/* Adds a structure's members after the fields so far. Only the names from `first` up to `end` have
 * a meaning in it. */
static bool add_structure(struct nd_ctf_layout *layout, struct nd_tsdl head, struct nd_tsdl type,
			  enum nd_ctf_field first, enum nd_ctf_field end)
{
	if (!type.at)
		return true;

	struct nd_tsdl definition = find_structure(head, type);
	const struct nd_tsdl body = nd_tsdl_next_body(&definition);
	uint64_t alignment =
		nd_tsdl_skip(&definition, "align (") ? MAX(nd_tsdl_number(definition) / 8, 1) : 1;
	struct member member;

	for (struct nd_tsdl rest = body, text; nd_tsdl_next_statement(&rest, &text);) {
		if (!read_member(head, text, layout->big_endian, &member))
			return false;
		alignment = MAX(alignment, member.alignment);
	}
	if (!body.at || alignment > ND_CTF_MAX_HEADER)
		return false;

	uint64_t at = ND_ROUND_UP(layout->header_size, alignment);
	for (struct nd_tsdl rest = body, text; nd_tsdl_next_statement(&rest, &text);) {
		read_member(head, text, layout->big_endian, &member);
		at = ND_ROUND_UP(at, member.alignment);
		if (at + member.size > ND_CTF_MAX_HEADER)
			return false;
		for (enum nd_ctf_field field = first; field < end; field++)
			if (nd_tsdl_is(member.name, field_names[field]) &&
			    (field == ND_CTF_UUID ? member.size == ND_UUID_SIZE
						  : !member.is_array)) {
				layout->fields[field].at = (uint16_t)at;
				layout->fields[field].size = (uint16_t)member.size;
			}
		at += member.size;
	}
	layout->header_size = at;
	return true;
}

static bool add_context(struct nd_ctf_layout *layout, struct nd_tsdl head, struct nd_tsdl type)
{
	return add_structure(layout, head, type, ND_CTF_BEGIN, ND_CTF_FIELD_COUNT);
}

static struct nd_ctf_layout classify(struct nd_ctf_layout layout)
{
	const struct nd_ctf_layout wide = lttng_layout(8, false), narrow = lttng_layout(4, false);

	layout.kind = is_same(&layout, &wide) || is_same(&layout, &narrow) ? ND_LAYOUT_LTTNG
									   : ND_LAYOUT_OTHER;
	return layout;
}

/* LTTng declares its context before any stream that uses it. Other traces need no stream at all. */
static struct nd_ctf_layout without_streams(struct nd_ctf_layout layout, struct nd_tsdl head)
{
	static const char name[] = "struct packet_context";
	const struct nd_ctf_layout lttng = lttng_layout(8, layout.big_endian);
	struct nd_ctf_layout longer = layout;

	if (memcmp(layout.fields, lttng.fields, ND_CTF_BEGIN * sizeof(*lttng.fields)) != 0 ||
	    nd_tsdl_next_block(&(struct nd_tsdl){head.at, head.end}, "event").at)
		return classify(layout);
	if (add_context(&longer, head, (struct nd_tsdl){name, name + strlen(name)}))
		return classify(longer);
	return lttng;
}

struct nd_ctf_layout nd_ctf_layout_of(struct nd_tsdl text)
{
	const struct nd_ctf_layout unreadable = {.kind = ND_LAYOUT_UNREADABLE};
	const struct nd_tsdl trace =
		nd_tsdl_next_block(&(struct nd_tsdl){text.at, text.end}, "trace");

	if (!trace.at)
		return lttng_layout(8, host_is_big_endian);

	const struct nd_tsdl head = {text.at, text.at + MIN(text.end - text.at, ND_CTF_HEAD_SIZE)};
	struct nd_ctf_layout header = {
		.big_endian = !nd_tsdl_is(nd_tsdl_value(trace, "byte_order"), "le")};
	if (!add_structure(&header, head, nd_tsdl_value(trace, "packet.header"), 0, ND_CTF_BEGIN))
		return unreadable;

	struct nd_tsdl stream = nd_tsdl_next_block(&text, "stream");
	if (!stream.at)
		return without_streams(header, head);

	const struct nd_tsdl context = nd_tsdl_value(stream, "packet.context");
	struct nd_ctf_layout layout = header;
	if (!add_context(&layout, head, context))
		return unreadable;
	while ((stream = nd_tsdl_next_block(&text, "stream")).at)
		if (!nd_tsdl_equal(nd_tsdl_value(stream, "packet.context"), context))
			return unreadable;
	return classify(layout);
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

bool nd_ctf_sizes_fit(const struct nd_ctf_layout *layout, uint64_t content_bits,
		      uint64_t packet_bits)
{
	return content_bits >= layout->header_size * 8 && content_bits <= packet_bits &&
	       packet_bits > 0 && packet_bits % 8 == 0;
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
