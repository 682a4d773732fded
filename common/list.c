/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/list.h"

#include "common/log.h"

#include <string.h>

void *nd_allocated(void *memory)
{
	if (!memory) {
		nd_log_error("out of memory");
		exit(EXIT_FAILURE);
	}
	return memory;
}

void *nd_list_grow(void *items, size_t count, size_t item_size)
{
	/* There is always room up to the next power of two. */
	if ((count & (count - 1)) == 0)
		items = nd_allocated(reallocarray(items, MAX(2 * count, 1), item_size));
	memset((char *)items + count * item_size, 0, item_size);
	return items;
}
