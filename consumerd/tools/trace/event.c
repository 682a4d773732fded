/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/event.h"

#include "common/list.h"
#include "common/macros.h"

void nd_fields_grow(struct nd_fields *fields)
{
	fields->capacity = MAX(2 * fields->capacity, 8);
	fields->items =
		nd_allocated(reallocarray(fields->items, fields->capacity, sizeof(*fields->items)));
}

void nd_event_deinit(struct nd_event *event)
{
	free(event->context.items);
	free(event->payload.items);
	free(event->printed);
}
