/* SPDX-License-Identifier: GPL-2.0-only */
/* An event or a gap, whichever tracer it came from. All that it points to belongs to its cursor,
 * and lasts until that cursor's next step. Texts may hold any bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ND_UNKNOWN_COUNT UINT64_MAX
#define ND_UNKNOWN_CPU UINT32_MAX

enum nd_field_type {
	ND_FIELD_UNSIGNED,
	ND_FIELD_SIGNED,
	ND_FIELD_HEX, /* unsigned, and best read in base 16 */
	ND_FIELD_REAL,
	ND_FIELD_STRING,
	/* Members follow these two, up to the matching end. */
	ND_FIELD_LIST,
	ND_FIELD_RECORD,
	ND_FIELD_LIST_END,
	ND_FIELD_RECORD_END,
};

struct nd_field {
	const char *name; /* NULL in a list, and for an end */
	enum nd_field_type type;
	bool labelled;	   /* an integer of a kind that has names: an enumeration, a function */
	const char *label; /* NULL if this value has none */
	union {
		uint64_t integer;
		double real;
		struct {
			const char *bytes;
			size_t length;
		} string;
	};
};

/* Keeps its memory from one event to the next. */
struct nd_fields {
	struct nd_field *items;
	size_t count, capacity;
};

enum nd_event_kind {
	ND_EVENT_RECORDED,
	ND_EVENT_LOST_EVENTS,
	ND_EVENT_LOST_PACKETS,
};

struct nd_event {
	enum nd_event_kind kind;
	uint64_t time;		    /* nanoseconds; where a gap begins */
	bool in_ticks;		    /* `time` is in ticks, as the clock's rate is unknown */
	const char *host, *channel; /* empty if unknown */
	uint32_t cpu;

	const char *name;
	bool late; /* arrived after later events had been printed */
	struct nd_fields context, payload;

	/* Of a gap. */
	uint64_t end, lost;
};

void nd_fields_grow(struct nd_fields *fields);

/* The address holds until the next addition. */
static inline struct nd_field *nd_fields_add(struct nd_fields *fields, const char *name,
					     enum nd_field_type type)
{
	if (fields->count == fields->capacity)
		nd_fields_grow(fields);

	struct nd_field *field = &fields->items[fields->count++];
	*field = (struct nd_field){.name = name, .type = type};
	return field;
}

static inline void nd_fields_add_string(struct nd_fields *fields, const char *name,
					const char *bytes, size_t length)
{
	struct nd_field *field = nd_fields_add(fields, name, ND_FIELD_STRING);

	field->string.bytes = bytes;
	field->string.length = length;
}

/* Whether a separator belongs before the item. */
static inline bool nd_fields_follows_sibling(const struct nd_fields *fields, size_t index)
{
	const struct nd_field *field = &fields->items[index];

	return index > 0 && field[-1].type != ND_FIELD_LIST && field[-1].type != ND_FIELD_RECORD &&
	       field->type != ND_FIELD_LIST_END && field->type != ND_FIELD_RECORD_END;
}

void nd_event_deinit(struct nd_event *event);
