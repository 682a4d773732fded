/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/find.h"

#include "common/cleanup.h"
#include "common/list.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <string.h>

static bool holds_metadata(const FTSENT *children)
{
	for (; children; children = children->fts_link)
		if (strcmp(children->fts_name, ND_METADATA_FILE) == 0)
			return children->fts_info != FTS_D;
	return false;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static void visit_folder(struct nd_finder *finder, FTS *walk, FTSENT *entry)
{
	/* Listing a folder reuses the memory of its path. */
	ND_CLEANUP(nd_freep) char *path = nd_allocated(strdup(entry->fts_path));
	struct nd_found_folder folder = {path, ND_FOLDER_OTHER, entry, fts_children(walk, 0)};

	if (holds_metadata(folder.children))
		folder.kind = ND_FOLDER_CTF;
	else if (nd_is_unfinished_recording(path))
		folder.kind = ND_FOLDER_UNFINISHED_FTRACE;
	finder->found(finder, &folder);
}

int nd_find_traces(struct nd_finder *finder, const char *path, struct nd_error *err)
{
	char *roots[] = {(char *)path, NULL};
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);

	if (!walk)
		return nd_fail(err, -errno, "opening %s", path);
	for (FTSENT *entry; (entry = fts_read(walk));) {
		int info = entry->fts_info;

		if (info == FTS_DNR || info == FTS_ERR || info == FTS_NS)
			finder->failed(finder, entry);
		else if (info == FTS_D &&
			 (entry->fts_level == FTS_ROOTLEVEL || finder->wants(finder, entry)))
			visit_folder(finder, walk, entry);
		else if (info == FTS_D)
			fts_set(walk, entry, FTS_SKIP);
	}
	fts_close(walk);
	return 0;
}
