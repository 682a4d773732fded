/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/field.h"

#include "consumerd/sources/ftrace/access.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void tep_freep(struct tep_handle **tep)
{
	tep_free(*tep);
}

static bool is_number(const struct tep_format_field *field)
{
	return !(field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC)) && field->size > 0 &&
	       field->size <= (int)sizeof(int64_t);
}

static int reject_field(const struct tep_event *event, const char *name, struct nd_error *err)
{
	char numbers[512] = "common_pid";

	for (const struct tep_format_field *field = event->format.fields; field;
	     field = field->next)
		if (is_number(field))
			snprintf(strchr(numbers, '\0'), sizeof(numbers) - strlen(numbers), ", %s",
				 field->name);
	return nd_reject(err, -ENOENT, "%s:%s has no number called '%s'; it has %s", event->system,
			 event->name, name, numbers);
}

int nd_event_field_find(struct nd_event_field *field, const char *system, const char *event,
			const char *name, struct nd_error *err)
{
	int size;
	ND_CLEANUP(nd_freep)
	char *format = tracefs_event_file_read(NULL, system, event, "format", &size);
	ND_CLEANUP(tep_freep) struct tep_handle *tep = tep_alloc();
	struct tep_event *parsed = NULL;

	if (!format)
		return nd_reject(err, -ENOENT, "the kernel has no event %s:%s", system, event);

	/* It fails for a way of printing that it does not know, and still has the fields. */
	if (tep)
		tep_parse_format(tep, &parsed, format, (unsigned long)size, system);
	if (!parsed)
		return nd_reject(err, -EBADMSG, "the format of %s:%s cannot be read", system,
				 event);

	const struct tep_format_field *found = tep_find_any_field(parsed, name);
	if (!found || !is_number(found))
		return reject_field(parsed, name, err);
	*field = (struct nd_event_field){(unsigned)found->offset, (unsigned)found->size,
					 found->flags & TEP_FIELD_IS_SIGNED};
	return 0;
}

int64_t nd_event_field_read(const struct nd_event_field *field, const uint8_t *record)
{
	unsigned unused_bits = 64 - 8 * field->size;
	uint64_t value = 0;

	memcpy(&value, record + field->offset, field->size);
	return field->is_signed ? (int64_t)(value << unused_bits) >> unused_bits : (int64_t)value;
}
