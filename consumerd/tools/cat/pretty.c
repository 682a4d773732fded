/* SPDX-License-Identifier: GPL-2.0-only */
/* --pretty: for people, and free to change. */
#include "common/clock.h"
#include "common/list.h"
#include "consumerd/tools/cat/format.h"
#include "consumerd/tools/trace/moment.h"

void nd_put_time(struct nd_cat_output *out, uint64_t time, bool in_ticks)
{
	static time_t known;
	static char date[32];
	const time_t seconds = (time_t)(time / ND_SECOND);

	if (in_ticks || !nd_time_is_date(time)) {
		nd_put_seconds(out, time, in_ticks);
		return;
	}
	if (seconds != known)
		strftime(date, sizeof(date), "%F %T.", localtime_r(&seconds, &(struct tm){0}));
	known = seconds;
	nd_put(out, date);
	nd_put_padded(out, time % ND_SECOND, 9);
}

/* Unlike the text format, without quotes around it. */
static void put_text(struct nd_cat_output *out, const char *before, const struct nd_field *field)
{
	if (!field || field->type != ND_FIELD_STRING || field->string.length == 0)
		return;
	nd_put(out, before);
	nd_put_escaped(out, field->string.bytes, field->string.length, ND_ESCAPES_PLAIN);
}

static void put_label_or_value(struct nd_cat_output *out, const struct nd_field *field)
{
	if (field->label)
		nd_put_name(out, field->label);
	else
		nd_put_field(out, field);
}

static bool is_shown_apart(const char *name)
{
	static const char *const names[] = {"pid",	  "tid",	  "vpid",
					    "vtid",	  "comm",	  "procname",
					    "debug_info", ND_STACK_FIELD, "callstack_user"};

	for (size_t i = 0; i < ND_ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static void put_fields(struct nd_cat_output *out, const struct nd_fields *fields, bool of_thread)
{
	for (size_t i = 0; i < fields->count;
	     i = nd_field_next(&fields->items[i]) - fields->items) {
		const struct nd_field *field = &fields->items[i];

		if (of_thread && is_shown_apart(field->name))
			continue;
		nd_put(out, " ");
		nd_put_name(out, field->name);
		nd_put(out, "=");
		put_label_or_value(out, field);
	}
}

static void put_stack(struct nd_cat_output *out, const struct nd_field *stack)
{
	if (!stack || stack->type != ND_FIELD_LIST)
		return;
	for (stack++; stack->type != ND_FIELD_LIST_END; stack = nd_field_next(stack)) {
		nd_put(out, "\n    => ");
		put_label_or_value(out, stack);
	}
}

static void put_event(struct nd_cat_output *out, const struct nd_event *event)
{
	struct nd_event_thread thread;
	const bool has_thread = nd_event_thread(event, &thread);

	if (has_thread) {
		put_text(out, "", thread.name);
		nd_put(out, "-");
		nd_put_unsigned(out, thread.tid);
		nd_put(out, " ");
	}
	nd_put_name(out, event->name);
	nd_put(out, event->printed ? ": " : ":");
	if (event->printed)
		nd_put_escaped(out, event->printed, strlen(event->printed), ND_ESCAPES_PLAIN);
	else
		put_fields(out, &event->payload, false);
	put_fields(out, &event->context, has_thread);
	if (event->late)
		nd_put(out, " LATE");
	if (!has_thread)
		return;
	put_text(out, " in ", nd_event_find(event, "context.debug_info.func"));
	put_text(out, " at ", nd_event_find(event, "context.debug_info.src"));
	put_text(out, " of ", nd_event_find(event, "context.debug_info.bin"));
	put_stack(out, nd_event_find(event, "context." ND_STACK_FIELD));
	put_stack(out, nd_event_find(event, "context.callstack_user"));
}

static void print(struct nd_printer *printer, const struct nd_event *event)
{
	struct nd_cat_output *out = &printer->out;

	if (!printer->state)
		printer->state = memcpy(nd_allocated(malloc(sizeof(event->time))), &event->time,
					sizeof(event->time));

	uint64_t *last = printer->state;
	nd_put_time(out, event->time, event->in_ticks);
	nd_put(out, event->time < *last ? " (-" : " (+");
	nd_put_seconds(out, MAX(event->time, *last) - MIN(event->time, *last), event->in_ticks);
	nd_put(out, ")");
	*last = event->time;
	if (printer->shows_hosts || event->kind != ND_EVENT_RECORDED)
		nd_put_origin(printer, event);
	nd_put_cpu(out, event->cpu);
	if (event->kind == ND_EVENT_RECORDED) {
		put_event(out, event);
	} else {
		nd_put_loss(out, event);
		nd_put_time(out, event->end, event->in_ticks);
	}
	nd_put(out, "\n");
}

static void finish(struct nd_printer *printer)
{
	free(printer->state);
}

const struct nd_format nd_format_pretty = {.name = "pretty", .print = print, .finish = finish};
