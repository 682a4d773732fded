/* SPDX-License-Identifier: GPL-2.0-only */
/* One line for each event, for people and for grep. */
#include "common/clock.h"
#include "consumerd/tools/cat/format.h"

void nd_put_name(struct nd_cat_output *out, const char *name)
{
	nd_put_escaped(out, name, strlen(name), ND_ESCAPES_C);
}

void nd_put_seconds(struct nd_cat_output *out, uint64_t time, bool in_ticks)
{
	if (in_ticks) {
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

static void put_fields(struct nd_cat_output *out, const struct nd_fields *fields,
		       size_t first_named)
{
	for (size_t i = 0; i < fields->count; i++) {
		const struct nd_field *field = &fields->items[i];

		if (nd_fields_follows_sibling(fields, i))
			nd_put(out, " ");
		if (field->name && i >= first_named) {
			nd_put_name(out, field->name);
			nd_put(out, "=");
		}
		nd_put_value(out, field);
		if (field->label) {
			nd_put(out, "<");
			nd_put_name(out, field->label);
			nd_put(out, ">");
		}
	}
}

void nd_put_field(struct nd_cat_output *out, const struct nd_field *field)
{
	put_fields(out,
		   &(struct nd_fields){.items = (struct nd_field *)field,
				       .count = nd_field_next(field) - field},
		   1);
}

void nd_put_loss(struct nd_cat_output *out, const struct nd_event *gap)
{
	nd_put(out, "GAP: ");
	if (gap->lost == ND_UNKNOWN_COUNT)
		nd_put(out, "an unknown number of");
	else
		nd_put_unsigned(out, gap->lost);
	nd_put(out, gap->kind == ND_EVENT_LOST_EVENTS ? " event" : " packet");
	nd_put(out, gap->lost == 1 ? " lost by " : "s lost by ");
}

void nd_put_origin(struct nd_printer *printer, const struct nd_event *event)
{
	struct nd_cat_output *out = &printer->out;

	if (printer->shows_hosts) {
		nd_put(out, " ");
		nd_put_name(out, *event->host ? event->host : "-");
	}
	nd_put(out, " ");
	nd_put_name(out, *event->channel ? event->channel : "-");
}

void nd_put_cpu(struct nd_cat_output *out, uint32_t cpu)
{
	nd_put(out, " [");
	if (cpu == ND_UNKNOWN_CPU)
		nd_put(out, "---");
	else
		nd_put_padded(out, cpu, 3);
	nd_put(out, "] ");
}

static void print(struct nd_printer *printer, const struct nd_event *event)
{
	struct nd_cat_output *out = &printer->out;

	nd_put_seconds(out, event->time, event->in_ticks);
	nd_put_origin(printer, event);
	nd_put_cpu(out, event->cpu);
	if (event->kind != ND_EVENT_RECORDED) {
		nd_put_loss(out, event);
		nd_put_seconds(out, event->end, event->in_ticks);
	} else {
		nd_put_name(out, event->name);
		if (event->context.count > 0) {
			nd_put(out, " (");
			put_fields(out, &event->context, 0);
			nd_put(out, ")");
		}
		if (event->payload.count > 0)
			nd_put(out, " ");
		put_fields(out, &event->payload, 0);
		if (event->late)
			nd_put(out, " LATE");
	}
	nd_put(out, "\n");
}

const struct nd_format nd_format_text = {.name = "text", .print = print};
