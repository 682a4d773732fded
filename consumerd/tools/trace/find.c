/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/find.h"

#include "common/cleanup.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <fts.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

struct identity {
	dev_t device;
	ino_t inode;
};

static int by_identity(const void *first, const void *second)
{
	const struct identity *a = first, *b = second;

	return ND_COMPARE(a->device, b->device) ?: ND_COMPARE(a->inode, b->inode);
}

static bool is_new(struct nd_found *found, const struct stat *status)
{
	struct identity *identity = nd_allocated(malloc(sizeof(*identity)));

	*identity = (struct identity){status->st_dev, status->st_ino};
	if (*(void **)nd_allocated(tsearch(identity, &found->seen, by_identity)) == identity)
		return true;
	free(identity);
	return false;
}

static bool holds_metadata(const char *folder)
{
	ND_CLEANUP(nd_freep) char *path = nd_path_join(folder, ND_METADATA_FILE);
	struct stat status;

	return lstat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

static bool is_named_as_recording(const char *name)
{
	size_t length = strlen(name), suffix = strlen(".dat");

	return length > suffix && strcmp(name + length - suffix, ".dat") == 0;
}

/* Returns whether the entry is a trace, or stands for one. */
static bool visit(struct nd_found *found, struct nd_reading *reading, FTS *walk, FTSENT *entry)
{
	bool named_by_user = entry->fts_level == FTS_ROOTLEVEL;
	const char *path = entry->fts_path;
	struct nd_error err;
	struct stat status;

	if (!named_by_user && entry->fts_name[0] == '.') {
		fts_set(walk, entry, FTS_SKIP);
		return false;
	}
	if (entry->fts_info == FTS_DP)
		return false;
	if (entry->fts_info == FTS_D && nd_is_unfinished_recording(path, &err)) {
		if (is_new(found, entry->fts_statp))
			*nd_list_add(&found->recordings) = nd_allocated(strdup(path));
		fts_set(walk, entry, FTS_SKIP);
		return true;
	}
	if (entry->fts_info == FTS_D) {
		if (!holds_metadata(path))
			return false;
		if (is_new(found, entry->fts_statp))
			*nd_list_add(&found->folders) = nd_allocated(strdup(path));
		return true;
	}
	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
		nd_fail(&err, -entry->fts_errno, "reading it");
		nd_reading_add_fault(reading, path, &err);
		return true;
	}
	if (!named_by_user && !is_named_as_recording(entry->fts_name))
		return false;
	/* Whoever opens it tells why that fails. */
	if (stat(path, &status) < 0 || is_new(found, &status))
		*nd_list_add(&found->recordings) = nd_allocated(strdup(path));
	return true;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

void nd_find_traces(struct nd_found *found, struct nd_reading *reading, const char *path)
{
	char *roots[] = {(char *)path, NULL};
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
	struct nd_error err;
	bool any = false;

	if (!walk) {
		nd_fail(&err, -errno, "reading it");
		nd_reading_add_fault(reading, path, &err);
		return;
	}
	for (FTSENT *entry; (entry = fts_read(walk));)
		any |= visit(found, reading, walk, entry);
	fts_close(walk);
	if (!any) {
		nd_reject(&err, -ENOENT, "it holds no trace: no metadata file, and no .dat file");
		nd_reading_add_fault(reading, path, &err);
	}
}

void nd_found_deinit(struct nd_found *found)
{
	for (ND_EACH(path, &found->folders))
		free(*path);
	for (ND_EACH(path, &found->recordings))
		free(*path);
	free(found->folders.items);
	free(found->recordings.items);
	tdestroy(found->seen, free);
}
