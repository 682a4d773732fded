/* SPDX-License-Identifier: GPL-2.0-only */
/* CTF 1.8 metadata. */
#include "common/clock.h"
#include "common/macros.h"
#include "consumerd/formats/ctf/tsdl.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <uuid/uuid.h>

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

static struct nd_ctf_text find_block(struct nd_ctf_text text, const char *keyword)
{
	return nd_tsdl_next_block(&text, keyword);
}

static int64_t number_in(struct nd_ctf_text body, const char *key)
{
	return (int64_t)nd_tsdl_number(nd_tsdl_value(body, key));
}

#define COPY_STRING(body, key, out) nd_tsdl_string(nd_tsdl_value(body, key), out, sizeof(out))

static void describe(struct nd_ctf_text text, struct nd_ctf_description *description)
{
	const struct nd_ctf_text env = find_block(text, "env"), clock = find_block(text, "clock");
	char uuid[UUID_STR_LEN + 1];

	*description = (struct nd_ctf_description){
		.has_vpid = nd_tsdl_value(env, "vpid").at,
		.vpid = number_in(env, "vpid"),
		.has_buffering_id = nd_tsdl_value(env, "tracer_buffering_id").at,
		.tracer_buffering_id = number_in(env, "tracer_buffering_id"),
		.frequency = (uint64_t)number_in(clock, "freq"),
		.offset_seconds = number_in(clock, "offset_s"),
		.offset_cycles = number_in(clock, "offset"),
	};
	if (clock.at && !nd_tsdl_value(clock, "freq").at)
		description->frequency = ND_SECOND;
	COPY_STRING(find_block(text, "trace"), "uuid", uuid);
	description->has_uuid = uuid_parse(uuid, description->uuid) == 0;
	COPY_STRING(env, "domain", description->domain);
	COPY_STRING(env, "trace_creation_datetime", description->trace_creation_datetime);
	COPY_STRING(env, "hostname", description->hostname);
	COPY_STRING(env, "trace_name", description->trace_name);
	COPY_STRING(env, "procname", description->procname);
	COPY_STRING(clock, "name", description->clock_name);
}

/* The attributes of an integer that is written out, or named by an alias in `head`. */
static struct nd_ctf_text find_integer(struct nd_ctf_text head, struct nd_ctf_text type)
{
	if (nd_tsdl_skip(&type, "integer"))
		return nd_tsdl_next_body(&type);
	for (struct nd_ctf_text alias; nd_tsdl_next_statement(&head, &alias);) {
		if (!nd_tsdl_skip(&alias, "typealias integer"))
			continue;

		struct nd_ctf_text attributes = nd_tsdl_next_body(&alias);
		if (nd_tsdl_skip(&alias, ":=") && nd_tsdl_equal(alias, type))
			return attributes;
	}
	return (struct nd_ctf_text){0};
}

/* What follows `struct` or `struct NAME` where the type is defined. */
static struct nd_ctf_text find_structure(struct nd_ctf_text head, struct nd_ctf_text type)
{
	struct nd_ctf_text name;

	if (!nd_tsdl_skip(&type, "struct"))
		return (struct nd_ctf_text){0};
	if (nd_tsdl_skip(&(struct nd_ctf_text){type.at, type.end}, "{"))
		return type;
	for (struct nd_ctf_text definition; nd_tsdl_next_statement(&head, &definition);)
		if (nd_tsdl_skip(&definition, "struct") && nd_tsdl_next_token(&definition, &name) &&
		    nd_tsdl_equal(name, type))
			return definition;
	return (struct nd_ctf_text){0};
}

struct member {
	struct nd_ctf_text name;
	uint64_t size, alignment; /* in bytes */
	bool is_array;
};

/* `TYPE NAME` or `TYPE NAME[COUNT]`. */
static bool read_member(struct nd_ctf_text head, struct nd_ctf_text text, bool big_endian,
			struct member *member)
{
	struct nd_ctf_text rest = text, token;

	*member = (struct member){.alignment = 1};
	while (!member->is_array && nd_tsdl_next_token(&rest, &token)) {
		member->is_array = *token.at == '[';
		if (!member->is_array)
			member->name = token;
	}
	if (!member->name.at)
		return false;

	struct nd_ctf_text integer =
		find_integer(head, (struct nd_ctf_text){text.at, member->name.at});
	struct nd_ctf_text order = nd_tsdl_value(integer, "byte_order");
	uint64_t bits = nd_tsdl_number(nd_tsdl_value(integer, "size"));
	uint64_t alignment = nd_tsdl_number(nd_tsdl_value(integer, "align"));
	uint64_t count = member->is_array ? nd_tsdl_number(rest) : 1;

	member->size = bits / 8 * count;
	member->alignment = MAX(alignment / 8, 1);
	return bits > 0 && bits <= 64 && bits % 8 == 0 && count > 0 && count <= ND_CTF_MAX_HEADER &&
	       (!order.at || nd_tsdl_is(order, "native") ||
		nd_tsdl_is(order, big_endian ? "be" : "le"));
}

/* Only the names from `first` up to `end` have a meaning in the member's structure. */
static enum nd_ctf_field field_of(const struct member *member, enum nd_ctf_field first,
				  enum nd_ctf_field end)
{
	for (enum nd_ctf_field field = first; field < end; field++)
		if (nd_tsdl_is(member->name, field_names[field]) &&
		    (field == ND_CTF_UUID ? member->size == ND_UUID_SIZE : !member->is_array))
			return field;
	return ND_CTF_FIELD_COUNT;
}

static bool add_structure(struct nd_ctf_layout *layout, struct nd_ctf_text head,
			  struct nd_ctf_text type, enum nd_ctf_field first, enum nd_ctf_field end)
{
	if (!type.at)
		return true;

	struct nd_ctf_text definition = find_structure(head, type);
	const struct nd_ctf_text body = nd_tsdl_next_body(&definition);
	struct nd_ctf_structure structure = {.alignment = nd_tsdl_skip(&definition, "align (")
								  ? nd_tsdl_number(definition) / 8
								  : 1};
	struct member member;

	for (struct nd_ctf_text rest = body, text; nd_tsdl_next_statement(&rest, &text);)
		if (!read_member(head, text, layout->big_endian, &member) ||
		    !nd_ctf_structure_add(&structure, field_of(&member, first, end), member.size,
					  member.alignment))
			return false;
	return body.at && nd_ctf_layout_append(layout, &structure);
}

static bool add_context(struct nd_ctf_layout *layout, struct nd_ctf_text head,
			struct nd_ctf_text type)
{
	return add_structure(layout, head, type, ND_CTF_BEGIN, ND_CTF_FIELD_COUNT);
}

/* Up to 2.13, LTTng declares its context before any stream that uses it. */
static struct nd_ctf_layout without_streams(struct nd_ctf_layout header, struct nd_ctf_text head)
{
	static const char name[] = "struct packet_context";
	const struct nd_ctf_layout likely =
		nd_ctf_layout_without_streams(&header, find_block(head, "event").at);
	struct nd_ctf_layout all = {0};

	if (likely.kind != ND_LAYOUT_UNSTATED ||
	    !add_context(&header, head, nd_ctf_text(name, strlen(name))))
		return likely;
	nd_ctf_layout_add_stream(&all, &header, 0);
	return all;
}

static struct nd_ctf_layout layout_of(struct nd_ctf_text text)
{
	const struct nd_ctf_layout unreadable = {.kind = ND_LAYOUT_UNREADABLE};
	const struct nd_ctf_text trace = find_block(text, "trace");

	if (!trace.at)
		return nd_ctf_unstated_layout();

	const struct nd_ctf_text head = {text.at,
					 text.at + MIN(text.end - text.at, ND_CTF_HEAD_SIZE)};
	struct nd_ctf_layout header = {
		.big_endian = !nd_tsdl_is(nd_tsdl_value(trace, "byte_order"), "le")};
	if (!add_structure(&header, head, nd_tsdl_value(trace, "packet.header"), 0, ND_CTF_BEGIN))
		return unreadable;

	struct nd_ctf_layout all = {0}, own = header;
	struct nd_ctf_text stream, previous = {0};
	while (all.kind != ND_LAYOUT_UNREADABLE &&
	       (stream = nd_tsdl_next_block(&text, "stream")).at) {
		const struct nd_ctf_text context = nd_tsdl_value(stream, "packet.context");

		if (!nd_tsdl_equal(context, previous)) {
			own = header;
			if (!add_context(&own, head, context))
				return unreadable;
		}
		previous = context;
		nd_ctf_layout_add_stream(&all, &own, (uint64_t)number_in(stream, "id"));
	}
	return all.kind == ND_LAYOUT_UNSTATED ? without_streams(header, head) : all;
}

static bool next_class(struct nd_ctf_text *rest, enum nd_ctf_class_kind kind,
		       struct nd_ctf_class *class)
{
	const struct nd_ctf_text body =
		nd_tsdl_next_block(rest, kind == ND_CTF_EVENT ? "event" : "stream");

	*class = (struct nd_ctf_class){(uint64_t)number_in(body, "id"),
				       (uint64_t)number_in(body, "stream_id")};
	return body.at;
}

static void declare_event(char *out, size_t size, const char *name, struct nd_ctf_class class)
{
	snprintf(out, size,
		 "\nevent { name = \"%s\"; id = %" PRIu64 "; stream_id = %" PRIu64 "; };", name,
		 class.id, class.stream_class);
}

const struct nd_ctf_syntax nd_ctf_1_syntax = {
	.signature = ND_CTF_1_SIGNATURE "\n",
	.whole_length = nd_tsdl_whole_length,
	.describe = describe,
	.layout_of = layout_of,
	.next_class = next_class,
	.declare_event = declare_event,
};
