/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/units.h"

#include "common/macros.h"

#include <stdio.h>

struct nd_size_text nd_size_format(uint64_t bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	struct nd_size_text size;
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024 && unit + 1 < ND_ARRAY_SIZE(units); unit++)
		value /= 1024;
	snprintf(size.text, sizeof(size.text), "%.*f %s", value == (double)(uint64_t)value ? 0 : 1,
		 value, units[unit]);
	return size;
}
