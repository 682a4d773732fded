/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/event.h"

#include "common/text.h"

#include <ctype.h>

static int depth_change(const struct nd_field *field)
{
	return (field->type == ND_FIELD_LIST || field->type == ND_FIELD_RECORD) -
	       (field->type == ND_FIELD_LIST_END || field->type == ND_FIELD_RECORD_END);
}

const struct nd_field *nd_field_next(const struct nd_field *field)
{
	for (int depth = depth_change(field++); depth > 0; field++)
		depth += depth_change(field);
	return field;
}

static const struct nd_field *find_in(const struct nd_field *field, const struct nd_field *end,
				      const char *path)
{
	const bool by_index = *path == '[' && isdigit((unsigned char)path[1]);
	const size_t length = strcspn(path, ".[");
	char *rest = (char *)path + length;
	uint64_t index = by_index ? strtoull(path + 1, &rest, 10) : 0;

	if (by_index && *rest++ != ']')
		return NULL;
	for (; field < end; field = nd_field_next(field))
		if (by_index ? index-- == 0
			     : field->name && strncmp(field->name, path, length) == 0 &&
				       !field->name[length])
			break;
	if (field == end || !*rest)
		return field == end ? NULL : field;
	if (depth_change(field) == 0)
		return NULL;
	return find_in(field + 1, nd_field_next(field) - 1, rest + (*rest == '.'));
}

static const struct nd_field *find(const struct nd_fields *fields, const char *path)
{
	return fields->count ? find_in(fields->items, fields->items + fields->count, path) : NULL;
}

const struct nd_field *nd_event_find(const struct nd_event *event, const char *path)
{
	if (nd_starts_with(path, "fields."))
		return find(&event->payload, path + strlen("fields."));
	if (nd_starts_with(path, "context.") || nd_starts_with(path, "$ctx."))
		return find(&event->context, strchr(path, '.') + 1);
	if (strcmp(path, "common_pid") == 0) /* as the kernel's filters call it */
		return find(&event->context, "pid");
	return find(&event->payload, path) ?: find(&event->context, path);
}

bool nd_field_number(const struct nd_field *field, long double *number)
{
	if (!field || field->type > ND_FIELD_REAL)
		return false;
	if (field->type == ND_FIELD_REAL)
		*number = field->real;
	else if (field->type == ND_FIELD_SIGNED)
		*number = (long double)(int64_t)field->integer;
	else
		*number = (long double)field->integer;
	return true;
}

static const struct nd_field *integer(const struct nd_fields *fields, const char *name)
{
	const struct nd_field *field = find(fields, name);

	return field && field->type < ND_FIELD_REAL ? field : NULL;
}

/* To ftrace, whose context has `comm`, a thread's number is its `pid`. */
bool nd_event_thread(const struct nd_event *event, struct nd_event_thread *thread)
{
	const struct nd_fields *context = &event->context;
	const struct nd_field *comm = find(context, "comm"),
			      *name = comm ?: find(context, "procname");
	const struct nd_field *tid =
		comm ? integer(context, "pid") : integer(context, "tid") ?: integer(context, "vtid");

	if (!tid)
		return false;

	const struct nd_field *pid =
		comm ? NULL : integer(context, *tid->name == 'v' ? "vpid" : "pid");
	*thread = (struct nd_event_thread){tid->integer, pid ? pid->integer : 0,
					   name && name->type == ND_FIELD_STRING ? name : NULL};
	return true;
}
