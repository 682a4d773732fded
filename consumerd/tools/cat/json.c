/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/cat/format.h"

#include <math.h>

static void put_string(struct nd_cat_output *out, const char *bytes, size_t length)
{
	nd_put(out, "\"");
	nd_put_escaped(out, bytes, length, ND_ESCAPES_JSON);
	nd_put(out, "\"");
}

void nd_put_json_string(struct nd_cat_output *out, const char *text)
{
	put_string(out, text, strlen(text));
}

static void put_value(struct nd_cat_output *out, const struct nd_field *field)
{
	if (field->type == ND_FIELD_HEX)
		nd_put_unsigned(out, field->integer);
	else if (field->type == ND_FIELD_STRING)
		put_string(out, field->string.bytes, field->string.length);
	else if (field->type == ND_FIELD_REAL && isnan(field->real))
		nd_put_json_string(out, "NaN");
	else if (field->type == ND_FIELD_REAL && isinf(field->real))
		nd_put_json_string(out, field->real > 0 ? "Infinity" : "-Infinity");
	else
		nd_put_value(out, field);
}

static void put_labelled(struct nd_cat_output *out, const struct nd_field *field)
{
	nd_put(out, "{\"value\":");
	put_value(out, field);
	nd_put(out, ",\"label\":");
	if (field->label)
		nd_put_json_string(out, field->label);
	else
		nd_put(out, "null");
	nd_put(out, "}");
}

static void put_fields(struct nd_cat_output *out, const struct nd_fields *fields,
		       size_t first_named)
{
	for (size_t i = 0; i < fields->count; i++) {
		const struct nd_field *field = &fields->items[i];

		if (nd_fields_follows_sibling(fields, i))
			nd_put(out, ",");
		if (field->name && i >= first_named) {
			nd_put_json_string(out, field->name);
			nd_put(out, ":");
		}
		if (field->labelled)
			put_labelled(out, field);
		else
			put_value(out, field);
	}
}

void nd_put_json_field(struct nd_cat_output *out, const struct nd_field *field)
{
	put_fields(out,
		   &(struct nd_fields){.items = (struct nd_field *)field,
				       .count = nd_field_next(field) - field},
		   1);
}

static void put_object(struct nd_cat_output *out, const struct nd_fields *fields)
{
	nd_put(out, "{");
	put_fields(out, fields, 0);
	nd_put(out, "}");
}

void nd_put_json_details(struct nd_cat_output *out, const struct nd_event *event)
{
	if (event->kind == ND_EVENT_RECORDED) {
		nd_put(out, "\"context\":");
		put_object(out, &event->context);
		nd_put(out, ",\"fields\":");
		put_object(out, &event->payload);
		if (event->late)
			nd_put(out, ",\"late\":true");
		return;
	}
	nd_put(out, event->kind == ND_EVENT_LOST_EVENTS ? "\"lost\":\"events\""
							: "\"lost\":\"packets\"");
	nd_put(out, ",\"count\":");
	if (event->lost == ND_UNKNOWN_COUNT)
		nd_put(out, "null");
	else
		nd_put_unsigned(out, event->lost);
}
