/* SPDX-License-Identifier: GPL-2.0-only */
/* The expression of --where: comparisons of an event's fields, joined as in C. */
#pragma once

#include "common/error.h"
#include "common/list.h"
#include "consumerd/tools/trace/event.h"

struct nd_where;

/* Joins the expression to `*where`, which may be NULL, as with &&. Adds the fields that it names to
 * `fields`, where they last as long as it does. Free `*where` in any case. */
int nd_where_add(struct nd_where **where, const char *text, nd_words *fields, struct nd_error *err);

/* A comparison is false if the event lacks its field, or if that is of the wrong kind. */
bool nd_where_holds(const struct nd_where *where, const struct nd_event *event);

void nd_where_free(struct nd_where *where);
