/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/prune/survey.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "consumerd/sinks/file/layout.h"
#include "consumerd/sinks/file/routed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static int inspect_file(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct nd_routed_folder *folder = context;
	struct stat status;

	if (entry->type == DT_DIR)
		return nd_tree_descend(entry, inspect_file, folder, err);

	ND_CLEANUP(nd_closep) int file = nd_routed_open_idle(entry->folder, entry->name, err);
	if (file < 0)
		return file;
	if (fstat(file, &status) < 0)
		return nd_fail(err, -errno, "reading %s", entry->path);
	if (entry->depth == 1 && strcmp(entry->name, ND_ORIGIN_FILE) == 0)
		folder->began = status.st_mtim;
	else
		folder->bytes += (uint64_t)status.st_size;
	return 0;
}

static int inspect(const struct nd_tree_entry *entry, struct nd_routed_folder *folder,
		   char origin[PATH_MAX], struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int routed = nd_directory_open(entry->folder, entry->name, err);

	if (routed < 0 || nd_tree_list(routed, entry->path, inspect_file, folder, err) < 0)
		return err->code;
	return nd_routed_read_origin(routed, origin, err);
}

static const char *last_names(const char *path, int count)
{
	const char *slash = strchr(path, '\0');

	while (count--)
		slash = memrchr(path, '/', slash - path);
	return slash + 1;
}

static int add_folder(const struct nd_tree_entry *entry, struct nd_routed_folders *folders,
		      struct nd_error *err)
{
	struct nd_routed_folder *folder = calloc(1, sizeof(*folder));
	char origin[PATH_MAX];
	struct nd_error doubt;

	if (!folder)
		return nd_fail(err, -ENOMEM, "listing %s", entry->path);
	STAILQ_INSERT_TAIL(folders, folder, link);

	int r = inspect(entry, folder, origin, &doubt);
	folder->in_use = r == -EBUSY;
	folder->doubt = r < 0 ? strdup(doubt.text) : NULL;
	folder->origin = r < 0 ? NULL : strdup(origin);
	folder->path = strdup(entry->path);
	if (!folder->path || (!folder->doubt && !folder->origin))
		return nd_fail(err, -ENOMEM, "listing %s", entry->path);
	folder->name = last_names(folder->path, ND_ROUTED_DOMAIN);
	return 0;
}

static bool is_ours_to_prune(const struct nd_tree_entry *user_folder)
{
	unsigned long user = strtoul(user_folder->name, NULL, 10);
	struct stat status;

	return (geteuid() == 0 || geteuid() == user) &&
	       fstatat(user_folder->folder, user_folder->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       status.st_uid == user;
}

static int survey_entry(const struct nd_tree_entry *entry, void *folders, struct nd_error *err)
{
	if (entry->type != DT_DIR || !nd_routed_name_fits(entry->name, entry->depth))
		return 0;
	if (entry->depth == ND_ROUTED_USER && !is_ours_to_prune(entry))
		return 0;
	if (entry->depth == ND_ROUTED_DOMAIN)
		return add_folder(entry, folders, err);

	int r = nd_tree_descend(entry, survey_entry, folders, err);
	return r == -ENOENT ? 0 : r; /* cleared or gathered just now */
}

int nd_survey_disk(int disk, const char *path, struct nd_routed_folders *folders,
		   struct nd_error *err)
{
	return nd_tree_list(disk, path, survey_entry, folders, err);
}

void nd_routed_folders_free(struct nd_routed_folders *folders)
{
	for (struct nd_routed_folder *folder; (folder = STAILQ_FIRST(folders));) {
		STAILQ_REMOVE_HEAD(folders, link);
		free(folder->path);
		free(folder->origin);
		free(folder->doubt);
		free(folder);
	}
}
