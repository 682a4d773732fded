/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/recovery.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/sinks/file/routing/layout.h"
#include "consumerd/sinks/file/routing/routed.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/trace/input.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

struct search {
	struct nd_recovery *recovery;
	nd_names paths;
};

/* A routed folder's files are repaired through their trace's links, where the marks and indexes
 * are. */
static bool is_routed(const struct nd_tree_entry *entry)
{
	ND_CLEANUP(nd_freep) char *origin = nd_path_join(entry->name, ND_ORIGIN_FILE);

	return nd_file_exists(entry->folder, origin);
}

static int note_folder(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct search *search = context;

	if (entry->type != DT_DIR || strcmp(entry->name, "lost+found") == 0 ||
	    strcmp(entry->name, ND_ASIDE_FOLDER) == 0)
		return 0;
	nd_names_add(&search->paths, entry->path);
	if (!is_routed(entry) && nd_tree_descend(entry, note_folder, search, err) < 0 &&
	    err->code != -ENOENT)
		nd_recovery_fault(search->recovery, NULL, err);
	return 0;
}

static int name_origin(int folder, void *path, struct nd_error *err)
{
	char origin[PATH_MAX];

	if (nd_routed_read_origin(folder, origin, err) == 0)
		nd_log_warning(
			"%s holds routed files; recover their trace, which was in %s, or this folder itself if that is gone",
			(const char *)path, origin);
	return 0;
}

void nd_recover_tree(struct nd_recovery *recovery)
{
	struct search search = {.recovery = recovery};
	struct nd_error err;

	nd_names_add(&search.paths, recovery->path);
	if (nd_tree_list(recovery->top, recovery->path, note_folder, &search, &err) < 0)
		nd_recovery_fault(recovery, NULL, &err);
	nd_recover_lttng(recovery, &search.paths);
	nd_recover_ftrace(recovery, &search.paths);
	if (recovery->traces == 0)
		for (ND_EACH(path, &search.paths))
			nd_recovery_enter(recovery, *path, name_origin, *path, &err);
	nd_names_deinit(&search.paths);
}
