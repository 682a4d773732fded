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
	struct nd_bookmark *bookmark; /* of its stream, in a folder that is followed */

	const char *name;
	bool late; /* arrived after later events had been printed */
	struct nd_fields context, payload;
	char *printed; /* the payload in the kernel's own format, if that was asked for */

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

/* fields.c: what users name in an event. */

/* Where a joined stack is, in the context. LTTng's kernel tracer has it under the same name. */
#define ND_STACK_FIELD "callstack_kernel"

/* `path` is NAME, NAME.MEMBER or NAME[INDEX], sought in the payload and then in the context, unless
 * it begins with "fields." or "context.". NULL if there is none. */
const struct nd_field *nd_event_find(const struct nd_event *event, const char *path);

/* What follows the field and its members. */
const struct nd_field *nd_field_next(const struct nd_field *field);

/* False if it is NULL, or no number. A long double holds every 64-bit integer. */
bool nd_field_number(const struct nd_field *field, long double *number);

struct nd_event_thread {
	uint32_t tid, pid;	     /* `pid` is 0 if unknown */
	const struct nd_field *name; /* a string, or NULL */
};

/* False if the context names none. */
bool nd_event_thread(const struct nd_event *event, struct nd_event_thread *thread);
