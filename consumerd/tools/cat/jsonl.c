/* SPDX-License-Identifier: GPL-2.0-only */
/* One JSON object on each line, for programs. */
#include "consumerd/tools/cat/format.h"

static void put_if_known(struct nd_cat_output *out, const char *text)
{
	if (*text)
		nd_put_json_string(out, text);
	else
		nd_put(out, "null");
}

static void print(struct nd_printer *printer, const struct nd_event *event)
{
	struct nd_cat_output *out = &printer->out;
	bool is_gap = event->kind != ND_EVENT_RECORDED;

	nd_put(out, is_gap ? "{\"type\":\"gap\",\"time\":" : "{\"type\":\"event\",\"time\":");
	nd_put_unsigned(out, event->time);
	if (event->in_ticks)
		nd_put(out, ",\"unit\":\"ticks\"");
	nd_put(out, ",\"host\":");
	put_if_known(out, event->host);
	nd_put(out, ",\"channel\":");
	put_if_known(out, event->channel);
	nd_put(out, ",\"cpu\":");
	if (event->cpu == ND_UNKNOWN_CPU)
		nd_put(out, "null");
	else
		nd_put_unsigned(out, event->cpu);
	if (is_gap) {
		nd_put(out, ",\"end\":");
		nd_put_unsigned(out, event->end);
	} else {
		nd_put(out, ",\"name\":");
		nd_put_json_string(out, event->name);
	}
	nd_put(out, ",");
	nd_put_json_details(out, event);
	nd_put(out, "}\n");
}

const struct nd_format nd_format_jsonl = {.name = "jsonl", .print = print};
