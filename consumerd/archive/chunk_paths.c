/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/chunk_paths.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

struct nd_path_text nd_path_parent(const char *path)
{
	const char *slash = strrchr(path, '/');
	struct nd_path_text parent;

	snprintf(parent.text, sizeof(parent.text), "%.*s", slash ? (int)(slash - path) : 0, path);
	return parent;
}

/* The time is in the session daemon's zone, which need not be ours. */
bool nd_chunk_is_named(const struct nd_archive_entry *entry, const char *name)
{
	struct tm begin = {0};
	const char *rest = strptime(name, "%Y%m%dT%H%M%S%z", &begin);
	long zone = begin.tm_gmtoff;
	char ending[32];

	snprintf(ending, sizeof(ending), "-%" PRIu64, entry->chunk);
	return rest && strcmp(strrchr(rest, '-') ?: "", ending) == 0 &&
	       (uint64_t)(timegm(&begin) - zone) == entry->created;
}

struct nd_path_text nd_chunk_output(const struct nd_archive_entry *entry)
{
	const struct nd_path_text parent = nd_path_parent(entry->folder);
	const char *name = basename(parent.text);

	if (nd_chunk_is_named(entry, name) && nd_chunk_is_in_archives(entry->folder))
		return nd_path_parent(nd_path_parent(parent.text).text);
	if (entry->snapshot || nd_chunk_is_named(entry, name) ||
	    strcmp(name, ".tmp_old_chunk") == 0 || strcmp(name, ".tmp_new_chunk") == 0)
		return nd_path_parent(parent.text);
	return parent;
}

bool nd_chunk_is_in_archives(const char *folder)
{
	const struct nd_path_text above = nd_path_parent(nd_path_parent(folder).text);

	return strcmp(basename(above.text), ND_ARCHIVES) == 0;
}
