/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/trigger/field.h"

#include "common/text.h"
#include "consumerd/formats/tracefs/event_format.h"
#include "consumerd/sources/ftrace/instance/access.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int nd_event_field_find(struct nd_event_field *field, const char *system, const char *event,
			const char *name, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	char *format = tracefs_event_file_read(NULL, system, event, "format", NULL);
	struct nd_field_format found;
	char numbers[512] = "common_pid";
	int r;

	if (!format)
		return nd_reject(err, -ENOENT, "the kernel has no event %s:%s", system, event);
	for (const char *rest = format;
	     (r = nd_event_format_next_field(&rest, sizeof(long), &found)) > 0;) {
		if (found.is_array)
			continue;
		if (strcmp(found.name, name) == 0) {
			*field = (struct nd_event_field){found.offset, found.size, found.is_signed};
			return 0;
		}
		if (!nd_starts_with(found.name, "common_"))
			snprintf(strchr(numbers, '\0'), sizeof(numbers) - strlen(numbers), ", %s",
				 found.name);
	}
	if (r < 0)
		return nd_reject(err, r, "the format of %s:%s cannot be read", system, event);
	return nd_reject(err, -ENOENT, "%s:%s has no number called '%s'; it has %s", system, event,
			 name, numbers);
}

int64_t nd_event_field_read(const struct nd_event_field *field, const uint8_t *record)
{
	unsigned unused_bits = 64 - 8 * field->size;
	uint64_t value = 0;

	memcpy(&value, record + field->offset, field->size);
	return field->is_signed ? (int64_t)(value << unused_bits) >> unused_bits : (int64_t)value;
}
