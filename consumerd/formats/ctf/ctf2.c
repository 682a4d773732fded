/* SPDX-License-Identifier: GPL-2.0-only */
/* CTF 2 metadata: JSON objects, each after a separator that occurs nowhere else. */
#include "common/cleanup.h"
#include "common/json.h"
#include "common/list.h"
#include "common/macros.h"
#include "consumerd/formats/ctf/syntax.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
	MAX_DEPTH = 256 /* each structure within a field takes three levels */
};

/* The CPU has no role, and goes by LTTng's name for it. */
static const char *const roles[ND_CTF_CPU] = {
	[ND_CTF_MAGIC] = "packet-magic-number",
	[ND_CTF_UUID] = "metadata-stream-uuid",
	[ND_CTF_STREAM_CLASS] = "data-stream-class-id",
	[ND_CTF_INSTANCE] = "data-stream-id",
	[ND_CTF_BEGIN] = "default-clock-timestamp",
	[ND_CTF_END] = "packet-end-default-clock-timestamp",
	[ND_CTF_CONTENT_BITS] = "packet-content-length",
	[ND_CTF_PACKET_BITS] = "packet-total-length",
	[ND_CTF_SEQUENCE] = "packet-sequence-number",
	[ND_CTF_DISCARDED] = "discarded-event-record-counter-snapshot",
};

/* These accept NULL, and values of any type. */

static json_object *member(json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

static size_t length_of(json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static const char *text_of(json_object *value)
{
	return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

static bool has_text(json_object *object, const char *key, const char *text)
{
	return strcmp(text_of(member(object, key)), text) == 0;
}

static uint64_t count_in(json_object *object, const char *key)
{
	return json_object_get_uint64(member(object, key));
}

#define COPY_STRING(object, key, out) snprintf(out, sizeof(out), "%s", text_of(member(object, key)))

/* NULL if it is not whole. */
static json_object *parse(struct nd_ctf_text record)
{
	json_tokener *tokener = nd_allocated(json_tokener_new_ex(MAX_DEPTH));
	json_object *object = json_tokener_parse_ex(tokener, record.at,
						    (int)MIN(record.end - record.at, INT_MAX));

	json_tokener_free(tokener);
	return object;
}

/* Takes all up to the end of that record off `rest`. Most are events, and are not parsed. */
static json_object *next_record(struct nd_ctf_text *rest, const char *type)
{
	char quoted[32];

	snprintf(quoted, sizeof(quoted), "\"%s\"", type);
	while (rest->at < rest->end) {
		const char *start = rest->at + 1;

		rest->at = memchr(start, ND_CTF_2_SEPARATOR, rest->end - start) ?: rest->end;
		if (!memmem(start, rest->at - start, quoted, strlen(quoted)))
			continue;

		json_object *record = parse((struct nd_ctf_text){start, rest->at});
		if (has_text(record, "type", type))
			return record;
		json_object_put(record);
	}
	return NULL;
}

static json_object *find_record(struct nd_ctf_text text, const char *type)
{
	return next_record(&text, type);
}

static size_t whole_length(struct nd_ctf_text text)
{
	const char *last = memrchr(text.at, ND_CTF_2_SEPARATOR, text.end - text.at);
	ND_CLEANUP(nd_json_putp)
	json_object *record = parse((struct nd_ctf_text){last + 1, text.end});

	return (size_t)((record ? text.end : last) - text.at);
}

static void describe(struct nd_ctf_text text, struct nd_ctf_description *description)
{
	ND_CLEANUP(nd_json_putp) json_object *preamble = find_record(text, "preamble");
	ND_CLEANUP(nd_json_putp) json_object *trace = find_record(text, "trace-class");
	ND_CLEANUP(nd_json_putp) json_object *clock = find_record(text, "clock-class");
	json_object *uuid = member(preamble, "uuid"), *env = member(trace, "environment");
	json_object *offset = member(clock, "offset-from-origin");

	*description = (struct nd_ctf_description){
		.has_uuid = length_of(uuid) == ND_UUID_SIZE,
		.has_vpid = member(env, "vpid"),
		.vpid = json_object_get_int64(member(env, "vpid")),
		.has_buffering_id = member(env, "tracer_buffering_id"),
		.tracer_buffering_id = json_object_get_int64(member(env, "tracer_buffering_id")),
		.frequency = count_in(clock, "frequency"),
		.offset_seconds = json_object_get_int64(member(offset, "seconds")),
		.offset_cycles = json_object_get_int64(member(offset, "cycles")),
	};
	for (size_t i = 0; description->has_uuid && i < ND_UUID_SIZE; i++)
		description->uuid[i] =
			(uint8_t)json_object_get_int(json_object_array_get_idx(uuid, i));
	COPY_STRING(env, "domain", description->domain);
	COPY_STRING(env, "trace_creation_datetime", description->trace_creation_datetime);
	COPY_STRING(env, "hostname", description->hostname);
	COPY_STRING(env, "trace_name", description->trace_name);
	COPY_STRING(env, "procname", description->procname);
	COPY_STRING(clock, member(clock, "name") ? "name" : "id", description->clock_name);
}

/* A field class is an object, or the name of an alias. */
static json_object *resolve(json_object *aliases, json_object *class)
{
	return json_object_is_type(class, json_type_string) ? member(aliases, text_of(class))
							    : class;
}

static json_object *find_aliases(struct nd_ctf_text text)
{
	json_object *aliases = nd_allocated(json_object_new_object());

	for (json_object *alias; (alias = next_record(&text, "field-class-alias"));
	     json_object_put(alias))
		json_object_object_add(
			aliases, text_of(member(alias, "name")),
			json_object_get(resolve(aliases, member(alias, "field-class"))));
	return aliases;
}

static enum nd_ctf_field field_of(json_object *member_class, json_object *class)
{
	json_object *own = member(class, "roles");

	for (size_t i = 0; i < length_of(own); i++)
		for (enum nd_ctf_field field = 0; field < ND_ARRAY_SIZE(roles); field++)
			if (strcmp(text_of(json_object_array_get_idx(own, i)), roles[field]) == 0)
				return field;
	return has_text(member_class, "name", "cpu_id") ? ND_CTF_CPU : ND_CTF_FIELD_COUNT;
}

struct reading {
	struct nd_ctf_layout layout;
	bool has_byte_order;
};

static bool add_member(struct reading *reading, struct nd_ctf_structure *structure,
		       json_object *member_class, json_object *class)
{
	const enum nd_ctf_field field = field_of(member_class, class);
	const bool big_endian = has_text(class, "byte-order", "big-endian");
	const uint64_t length = count_in(class, "length");

	if (has_text(class, "type", "static-length-blob"))
		return nd_ctf_structure_add(
			structure,
			field == ND_CTF_UUID && length == ND_UUID_SIZE ? field : ND_CTF_FIELD_COUNT,
			length, 1);
	if (!reading->has_byte_order)
		reading->layout.big_endian = big_endian;
	reading->has_byte_order = true;
	return strstr(text_of(member(class, "type")), "fixed-length-") && length <= 64 &&
	       length % 8 == 0 && big_endian == reading->layout.big_endian &&
	       field != ND_CTF_UUID &&
	       nd_ctf_structure_add(structure, field, length / 8, count_in(class, "alignment") / 8);
}

static bool add_structure(struct reading *reading, json_object *aliases, json_object *named)
{
	json_object *class = resolve(aliases, named), *members = member(class, "member-classes");
	struct nd_ctf_structure structure = {.alignment = count_in(class, "minimum-alignment") / 8};

	if (!named)
		return true;
	for (size_t i = 0; i < length_of(members); i++) {
		json_object *each = json_object_array_get_idx(members, i);

		if (!add_member(reading, &structure, each,
				resolve(aliases, member(each, "field-class"))))
			return false;
	}
	return has_text(class, "type", "structure") &&
	       nd_ctf_layout_append(&reading->layout, &structure);
}

static struct nd_ctf_layout layout_of(struct nd_ctf_text text)
{
	const struct nd_ctf_layout unreadable = {.kind = ND_LAYOUT_UNREADABLE};
	ND_CLEANUP(nd_json_putp) json_object *aliases = find_aliases(text);
	ND_CLEANUP(nd_json_putp) json_object *trace = find_record(text, "trace-class");
	struct nd_ctf_layout all = {0};
	struct reading header = {0};

	if (!add_structure(&header, aliases, member(trace, "packet-header-field-class")))
		return unreadable;
	while (all.kind != ND_LAYOUT_UNREADABLE) {
		ND_CLEANUP(nd_json_putp)
		json_object *stream = next_record(&text, "data-stream-class");
		struct reading own = header;

		if (!stream)
			break;
		if (!add_structure(&own, aliases, member(stream, "packet-context-field-class")))
			return unreadable;
		nd_ctf_layout_add_stream(&all, &own.layout, count_in(stream, "id"));
	}
	if (all.kind != ND_LAYOUT_UNSTATED)
		return all;
	return trace ? nd_ctf_layout_without_streams(&header.layout, false)
		     : nd_ctf_unstated_layout();
}

static bool next_class(struct nd_ctf_text *rest, enum nd_ctf_class_kind kind,
		       struct nd_ctf_class *class)
{
	ND_CLEANUP(nd_json_putp)
	json_object *record = next_record(rest, kind == ND_CTF_EVENT ? "event-record-class"
								     : "data-stream-class");

	*class = (struct nd_ctf_class){count_in(record, "id"),
				       count_in(record, "data-stream-class-id")};
	return record;
}

static void declare_event(char *out, size_t size, const char *name, struct nd_ctf_class class)
{
	snprintf(out, size,
		 "%c{\"type\": \"event-record-class\", \"name\": \"%s\", \"id\": %" PRIu64
		 ", \"data-stream-class-id\": %" PRIu64 "}",
		 ND_CTF_2_SEPARATOR, name, class.id, class.stream_class);
}

const struct nd_ctf_syntax nd_ctf_2_syntax = {
	.signature = "",
	.whole_length = whole_length,
	.describe = describe,
	.layout_of = layout_of,
	.next_class = next_class,
	.declare_event = declare_event,
};
