/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/selection.h"

#include <fnmatch.h>
#include <string.h>

bool nd_selection_has_channel(const struct nd_selection *selection, const char *channel)
{
	for (ND_EACH(wanted, &selection->channels))
		if (strcmp(*wanted, channel) == 0)
			return true;
	return selection->channels.count == 0;
}

bool nd_selection_has_cpu(const struct nd_selection *selection, uint32_t cpu)
{
	return !selection->by_cpu || (cpu < ND_MAX_CPUS && nd_cpuset_has(&selection->cpus, cpu));
}

/* ftrace's SYSTEM:EVENT and LTTng's PROVIDER:EVENT also go by their second half. */
bool nd_event_name_matches(const char *pattern, const char *name)
{
	const char *colon = strchr(name, ':');

	return fnmatch(pattern, name, 0) == 0 || (colon && fnmatch(pattern, colon + 1, 0) == 0);
}

bool nd_selection_has_name(const struct nd_selection *selection, const char *name)
{
	for (ND_EACH(pattern, &selection->patterns))
		if (nd_event_name_matches(*pattern, name))
			return true;
	return selection->patterns.count == 0;
}

void nd_selection_deinit(struct nd_selection *selection)
{
	free(selection->channels.items);
	free(selection->patterns.items);
	free(selection->fields.items);
	nd_where_free(selection->where);
}
