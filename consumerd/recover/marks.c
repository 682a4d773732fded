/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/recover/marks.h"

#include "common/cleanup.h"
#include "consumerd/formats/sidecar/mark.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

int nd_mark_read(struct nd_crashed_folder *folder, const struct nd_tree_entry *entry,
		 struct nd_error *err)
{
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes mark = {0};
	const size_t header = strlen(ND_MARK_HEADER);
	char *rest;

	if (fnmatch(".?*" ND_MARK_SUFFIX, entry->name, 0) != 0)
		return 0;
	if (nd_read_whole_file(entry->folder, entry->name, &mark, err) < 0)
		return err->code;
	*nd_list_add(&folder->unfinished) = nd_allocated(
		strndup(entry->name + 1, strlen(entry->name) - strlen("." ND_MARK_SUFFIX)));

	/* A power cut can leave a name without its contents. */
	if (nd_is_all_zeros(mark.data, mark.size))
		return 0;
	if (!nd_bytes_start_with(&mark, ND_MARK_HEADER, header))
		return nd_reject(err, -EPROTO, "%s is of an unknown version", entry->name);

	uint64_t chunk = strtoull(mark.data + header, &rest, 10);
	if (*rest != '\n')
		return 0;
	folder->has_chunk = true;
	folder->chunk = chunk;
	if (rest[1] == '/' && !folder->shm_root)
		folder->shm_root = nd_allocated(strdup(rest + 1));
	return 0;
}

int nd_marks_remove(const struct nd_crashed_folder *folder, int fd, struct nd_error *err)
{
	for (ND_EACH(stream, &folder->unfinished)) {
		char name[NAME_MAX + 1];

		snprintf(name, sizeof(name), ".%s" ND_MARK_SUFFIX, *stream);
		if (unlinkat(fd, name, 0) < 0 && errno != ENOENT)
			return nd_fail(err, -errno, "removing %s", name);
	}
	return 0;
}
