/* SPDX-License-Identifier: GPL-2.0-only */
/* One line for each event, for people and for grep. */
#include "common/clock.h"
#include "consumerd/tools/cat/format.h"

static void put_name(struct nd_cat_output *out, const char *name)
{
	nd_put_escaped(out, name, strlen(name), ND_ESCAPES_C);
}

static void put_time(struct nd_cat_output *out, const struct nd_event *event, uint64_t time)
{
	if (event->in_ticks) {
		nd_put_unsigned(out, time);
		return;
	}
	nd_put_unsigned(out, time / ND_SECOND);
	nd_put(out, ".");
	nd_put_padded(out, time % ND_SECOND, 9);
}

void nd_put_value(struct nd_cat_output *out, const struct nd_field *field)
{
	switch (field->type) {
	case ND_FIELD_UNSIGNED:
		nd_put_unsigned(out, field->integer);
		break;
	case ND_FIELD_SIGNED:
		nd_put_signed(out, (int64_t)field->integer);
		break;
	case ND_FIELD_HEX:
		nd_put_hex(out, field->integer);
		break;
	case ND_FIELD_REAL:
		nd_put_real(out, field->real);
		break;
	case ND_FIELD_STRING:
		nd_put(out, "\"");
		nd_put_escaped(out, field->string.bytes, field->string.length, ND_ESCAPES_C);
		nd_put(out, "\"");
		break;
	case ND_FIELD_LIST:
		nd_put(out, "[");
		break;
	case ND_FIELD_RECORD:
		nd_put(out, "{");
		break;
	case ND_FIELD_LIST_END:
		nd_put(out, "]");
		break;
	case ND_FIELD_RECORD_END:
		nd_put(out, "}");
		break;
	}
}

static void put_fields(struct nd_cat_output *out, const struct nd_fields *fields)
{
	for (size_t i = 0; i < fields->count; i++) {
		const struct nd_field *field = &fields->items[i];

		if (nd_fields_follows_sibling(fields, i))
			nd_put(out, " ");
		if (field->name) {
			put_name(out, field->name);
			nd_put(out, "=");
		}
		nd_put_value(out, field);
		if (field->label) {
			nd_put(out, "<");
			put_name(out, field->label);
			nd_put(out, ">");
		}
	}
}

static void put_gap(struct nd_cat_output *out, const struct nd_event *gap)
{
	nd_put(out, "GAP: ");
	if (gap->lost == ND_UNKNOWN_COUNT)
		nd_put(out, "an unknown number of");
	else
		nd_put_unsigned(out, gap->lost);
	nd_put(out, gap->kind == ND_EVENT_LOST_EVENTS ? " event" : " packet");
	nd_put(out, gap->lost == 1 ? " lost by " : "s lost by ");
	put_time(out, gap, gap->end);
}

static void print(struct nd_printer *printer, const struct nd_event *event)
{
	struct nd_cat_output *out = &printer->out;

	put_time(out, event, event->time);
	if (printer->shows_hosts) {
		nd_put(out, " ");
		put_name(out, *event->host ? event->host : "-");
	}
	nd_put(out, " ");
	put_name(out, *event->channel ? event->channel : "-");
	nd_put(out, " [");
	if (event->cpu == ND_UNKNOWN_CPU)
		nd_put(out, "---");
	else
		nd_put_padded(out, event->cpu, 3);
	nd_put(out, "] ");

	if (event->kind != ND_EVENT_RECORDED) {
		put_gap(out, event);
	} else {
		put_name(out, event->name);
		if (event->context.count > 0) {
			nd_put(out, " (");
			put_fields(out, &event->context);
			nd_put(out, ")");
		}
		if (event->payload.count > 0)
			nd_put(out, " ");
		put_fields(out, &event->payload);
		if (event->late)
			nd_put(out, " LATE");
	}
	nd_put(out, "\n");
}

const struct nd_format nd_format_text = {.name = "text", .print = print};
