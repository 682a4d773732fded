/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/reader/reading.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/printable.h"

#include <stdio.h>
#include <string.h>

const char *nd_name_set_find(const struct nd_name_set *set, const char *name)
{
	for (ND_EACH(known, &set->names))
		if (strcmp(*known, name) == 0)
			return *known;
	return NULL;
}

const char *nd_name_set_add(struct nd_name_set *set, const char *name)
{
	return nd_name_set_find(set, name)
		       ?: (*nd_list_add(&set->names) = nd_allocated(strdup(name)));
}

static void free_names(struct nd_name_set *set)
{
	for (ND_EACH(name, &set->names))
		free(*name);
	free(set->names.items);
}

void nd_reading_add_fault(struct nd_reading *reading, const char *path, const struct nd_error *err)
{
	char *text;

	*nd_list_add(&reading->faults) =
		nd_allocated(asprintf(&text, "%s: %s", path, err->text) < 0 ? NULL : text);
	reading->incomplete = true;
}

void nd_reading_log_faults(struct nd_reading *reading)
{
	for (ND_EACH(fault, &reading->faults)) {
		/* It may quote a damaged file. */
		ND_CLEANUP(nd_freep) char *shown = nd_allocated(nd_printable(*fault));

		nd_log_error("%s", shown);
		free(*fault);
	}
	reading->faults.count = 0;
}

void nd_reading_deinit(struct nd_reading *reading)
{
	nd_merge_deinit(&reading->merge);
	free(reading->repeats.pages.items);
	free_names(&reading->hosts);
	free_names(&reading->channels);
	for (ND_EACH(fault, &reading->faults))
		free(*fault);
	free(reading->faults.items);
}
