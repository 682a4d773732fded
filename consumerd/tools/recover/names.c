/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/names.h"

#include <string.h>

void nd_names_add(nd_names *names, const char *name)
{
	*nd_list_add(names) = nd_allocated(strdup(name));
}

bool nd_names_have(const nd_names *names, const char *name)
{
	for (ND_EACH(each, names))
		if (strcmp(*each, name) == 0)
			return true;
	return false;
}

void nd_names_deinit(nd_names *names)
{
	for (ND_EACH(name, names))
		free(*name);
	free(names->items);
	*names = (nd_names){0};
}
