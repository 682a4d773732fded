/* SPDX-License-Identifier: GPL-2.0-only */
/* The ways to print events. A format sees one event at a time, in order, and never its source. */
#pragma once

#include "consumerd/tools/cat/output.h"
#include "consumerd/tools/trace/event.h"

struct nd_printer {
	bool shows_hosts; /* the inputs may be from several hosts */
	void *state;	  /* the format's own; NULL at first */
	struct nd_cat_output out;
};

struct nd_format {
	const char *name;
	void (*print)(struct nd_printer *printer, const struct nd_event *event);
	void (*finish)(struct nd_printer *printer); /* optional */
};

extern const struct nd_format nd_format_text, nd_format_pretty, nd_format_jsonl, nd_format_chrome;

/* text.c: pieces of the text format. */

void nd_put_name(struct nd_cat_output *out, const char *name);
void nd_put_seconds(struct nd_cat_output *out, uint64_t time, bool in_ticks);
void nd_put_value(struct nd_cat_output *out, const struct nd_field *field); /* without its label */
void nd_put_field(struct nd_cat_output *out, const struct nd_field *field); /* and its members */
void nd_put_origin(struct nd_printer *printer, const struct nd_event *event); /* host, channel */
void nd_put_cpu(struct nd_cat_output *out, uint32_t cpu);
void nd_put_loss(struct nd_cat_output *out, const struct nd_event *gap);

/* pretty.c: the local date and time, or seconds if it has no date. */
void nd_put_time(struct nd_cat_output *out, uint64_t time, bool in_ticks);

/* json.c: the pieces of JSON that the jsonl and chrome formats share. */

void nd_put_json_string(struct nd_cat_output *out, const char *text);

void nd_put_json_field(struct nd_cat_output *out, const struct nd_field *field); /* with members */

/* An event's context and fields, or what a gap lost, as members of an object that is open. */
void nd_put_json_details(struct nd_cat_output *out, const struct nd_event *event);
