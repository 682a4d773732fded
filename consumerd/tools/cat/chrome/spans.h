/* SPDX-License-Identifier: GPL-2.0-only */
/* Which events begin and end a span, by their names. */
#pragma once

#include "consumerd/tools/cat/output.h"
#include "consumerd/tools/trace/event.h"

struct nd_span_edge {
	enum {
		ND_NO_EDGE,
		ND_SPAN_BEGINS,
		ND_SPAN_ENDS
	} kind;
	bool is_interrupt;
	char stem[256]; /* what the two names have in common */
};

void nd_span_edge_of(const char *event_name, struct nd_span_edge *edge);

/* As a JSON string: the function or handler if the event names one, and else the stem. */
void nd_put_span_name(struct nd_cat_output *out, const struct nd_event *begin, const char *stem);
