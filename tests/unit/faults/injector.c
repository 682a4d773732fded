/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/faults/injector.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

static const struct fault *_Atomic armed;

/* These are relaxed, or they would order the engine's threads and hide its races from TSan. */
static atomic_uint count;
static const char *_Atomic victim;

void injector_reset(void)
{
	count = 0;
	victim = NULL;
}

void injector_arm(const struct fault *fault)
{
	armed = fault;
}

void injector_disarm(void)
{
	armed = NULL;
}

enum verdict injector_judge(const char *operation, enum family family, int error)
{
	const struct fault *fault = atomic_load_explicit(&armed, memory_order_acquire);

	if (!fault || fault->number == 0 || !(fault->families & family))
		return VERDICT_SUCCEED;

	unsigned number = atomic_fetch_add_explicit(&count, 1, memory_order_relaxed) + 1;
	if (number < fault->number || (number > fault->number && !fault->lasting))
		return VERDICT_SUCCEED;
	if (number == fault->number) {
		atomic_store_explicit(&victim, operation, memory_order_relaxed);
		if (fault->short_write)
			return VERDICT_END_SHORT;
	}
	errno = error == DISK_ERROR ? fault->disk_error : error;
	return VERDICT_FAIL;
}

const char *injector_victim(void)
{
	return atomic_load_explicit(&victim, memory_order_relaxed);
}
