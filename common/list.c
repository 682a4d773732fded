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

const char *nd_names_find(const nd_names *names, const char *name)
{
	for (ND_EACH(each, names))
		if (strcmp(*each, name) == 0)
			return *each;
	return NULL;
}

const char *nd_names_add(nd_names *names, const char *name)
{
	return *nd_list_add(names) = nd_allocated(strdup(name));
}

const char *nd_names_add_once(nd_names *names, const char *name)
{
	return nd_names_find(names, name) ?: nd_names_add(names, name);
}

void nd_names_deinit(nd_names *names)
{
	for (ND_EACH(name, names))
		free(*name);
	free(names->items);
	*names = (nd_names){0};
}
