/* SPDX-License-Identifier: GPL-2.0-only */
/* Linked into numadrain, this has it speak the dialect of LTTng 2.$DIALECT to a mock. */
#include "consumerd/sources/lttng/wire/dialect.h"

#include <stdlib.h>

__attribute__((constructor)) static void choose_dialect(void)
{
	const unsigned long minor = strtoul(getenv("DIALECT") ?: "", NULL, 10);

	for (size_t i = 0; i < ND_DIALECT_COUNT; i++)
		if (nd_dialect_covers(&nd_dialects[i], 2, minor))
			nd_dialect = &nd_dialects[i];
}
