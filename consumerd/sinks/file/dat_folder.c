/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/dat_folder.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/dat/join.h"
#include "consumerd/dat/names.h"
#include "consumerd/dat/regions.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

/* It has a good file already, but one whose holes a plain copy or an upload would fill. */
static bool make_compact_copy(int home, int data, const struct stat *status)
{
	struct nd_error err;
	ND_CLEANUP(nd_closep)
	int copy = nd_directory_replace_file(home, ND_DAT_TEMPORARY, 0600, &err);

	if (copy >= 0 && nd_dat_join(copy, &data, 1, &err) == 0) {
		nd_file_copy_attributes(copy, status);
		return true;
	}
	nd_log_warning("a file in %s stays sparse: %s", nd_directory_path(home).text, err.text);
	unlinkat(home, ND_DAT_TEMPORARY, 0);
	return false;
}

/* Gives the file the name ND_DAT_TEMPORARY in its home. */
static int finish_file(const struct nd_shared_file *file,
		       const struct nd_dat_description *description, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int work = nd_shared_file_open_folder(file, err);
	struct stat status;
	ND_CLEANUP(nd_closep)
	int data = work < 0 ? work : nd_shared_file_open(file, work, O_RDWR, &status, err);

	if (data < 0)
		return data;

	int has_holes = nd_dat_finish(data, description, &file->cpus, err);
	if (has_holes < 0)
		return has_holes;
	unlinkat(file->home, ND_DAT_TEMPORARY, 0);
	if (has_holes && make_compact_copy(file->home, data, &status))
		return 0;
	return linkat(work, file->name.text, file->home, ND_DAT_TEMPORARY, 0) < 0
		       ? nd_fail(err, -errno, "naming it")
		       : 0;
}

static int rename_temporary(int folder, const char *name, struct nd_error *err)
{
	if (renameat(folder, ND_DAT_TEMPORARY, folder, name) < 0 || fsync(folder) < 0)
		return nd_fail(err, -errno, "naming it");
	unlinkat(folder, ND_DAT_TEMPORARY, 0); /* which stays if both were one file */
	return 0;
}

static int publish(const struct nd_dat_work *chunk, const struct nd_shared_file *file,
		   const char *name, const struct nd_dat_description *description,
		   struct nd_error *err)
{
	char target[2 * PATH_MAX];

	if (finish_file(file, description, err) < 0 || rename_temporary(file->home, name, err) < 0)
		return err->code;
	if (!*file->link.disk)
		return 0;
	snprintf(target, sizeof(target), "%s%s/%s", file->link.disk, file->link.folder, name);
	unlinkat(chunk->folder, ND_DAT_TEMPORARY, 0);
	if (symlinkat(target, chunk->folder, ND_DAT_TEMPORARY) < 0)
		return nd_fail(err, -errno, "linking to it");
	return rename_temporary(chunk->folder, name, err);
}

static int publish_all(const struct nd_dat_work *chunk, struct nd_error *err)
{
	ND_CLEANUP(nd_dat_description_deinit) struct nd_dat_description description;
	size_t number = 0;
	int r = 0;

	if (nd_dat_work_describe(chunk, &description, err) < 0)
		return err->code;
	for (const struct nd_shared_file *file = chunk->files; file; file = file->next) {
		char name[64] = ND_DAT_FILE;
		struct nd_error failure;

		if (chunk->count > 1)
			snprintf(name, sizeof(name), ND_DAT_NUMBERED_FILE, number++);
		if (publish(chunk, file, name, &description, &failure) < 0) {
			r = nd_wrap(&failure, "%s%s%s", name, *file->link.disk ? ", on " : "",
				    file->link.disk);
			*err = failure;
		}
	}
	return r;
}

static int keep_journal(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct nd_dat_work *chunk = context;

	if (nd_dat_is_journal(entry->name) &&
	    renameat(entry->folder, entry->name, chunk->folder, entry->name) < 0)
		return nd_fail(err, -errno, "moving %s", entry->path);
	return 0;
}

static int remove_work_file(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	return nd_dat_is_work_file(entry->name) ? nd_tree_remove(entry, NULL, err) : 0;
}

/* It stays if somebody has put files of their own there. */
static int remove_work_folder(int home, struct nd_error *err)
{
	const struct nd_tree_entry work = {home, ND_DAT_WORK_FOLDER, ND_DAT_WORK_FOLDER, DT_DIR, 0};

	if (home < 0 || faccessat(home, work.name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	if (nd_tree_descend(&work, remove_work_file, NULL, err) < 0)
		return err->code;
	if (unlinkat(home, work.name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY)
		return nd_fail(err, -errno, "deleting %s", work.path);
	return 0;
}

/* The description goes before the pages: without it, a later try knows that only this is left to
 * do. */
static int tidy(struct nd_dat_work *chunk, struct nd_error *err)
{
	unlinkat(chunk->fd, ND_DAT_FILE, 0);
	if (unlinkat(chunk->fd, ND_DAT_DESCRIPTION, 0) == 0 && fsync(chunk->fd) < 0)
		return nd_fail(err, -errno, "flushing its folder");
	for (const struct nd_shared_file *file = chunk->files; file; file = file->next)
		if (*file->link.disk && remove_work_folder(file->home, err) < 0)
			return err->code;
	return remove_work_folder(chunk->folder, err);
}

static bool has_been_published(const struct nd_dat_work *chunk)
{
	return faccessat(chunk->folder, ND_DAT_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
	       faccessat(chunk->folder, "trace-0.dat", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int nd_dat_work_finish(struct nd_dat_work *chunk, struct nd_error *err)
{
	bool is_done = chunk->count == 0 ||
		       (faccessat(chunk->fd, ND_DAT_DESCRIPTION, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
			errno == ENOENT && has_been_published(chunk));

	if (nd_tree_list(chunk->fd, ND_DAT_WORK_FOLDER, keep_journal, chunk, err) < 0 ||
	    (!is_done && publish_all(chunk, err) < 0) || tidy(chunk, err) < 0)
		return err->code;
	return is_done ? 0 : (int)chunk->count;
}

int nd_dat_folder_finish(int folder, struct nd_error *err)
{
	ND_CLEANUP(nd_dat_work_deinit) struct nd_dat_work work;
	int found = nd_dat_work_init(&work, folder, err);

	return found == 1 ? nd_dat_work_finish(&work, err) : found;
}
