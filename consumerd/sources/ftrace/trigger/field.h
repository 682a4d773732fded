/* SPDX-License-Identifier: GPL-2.0-only */
/* A numeric field of an event's record. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

struct nd_event_field {
	unsigned offset, size;
	bool is_signed;
};

/* Fails unless the kernel has that event and the field is numeric. The error lists the numeric
 * fields. */
int nd_event_field_find(struct nd_event_field *field, const char *system, const char *event,
			const char *name, struct nd_error *err);

int64_t nd_event_field_read(const struct nd_event_field *field, const uint8_t *record);
