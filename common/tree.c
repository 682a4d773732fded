/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/tree.h"

#include "common/cleanup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
	MAX_DEPTH = 256, /* each level holds a descriptor */
	FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

static int is_real_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static unsigned char type_of(int folder, const struct dirent *entry)
{
	struct stat status;

	if (entry->d_type == DT_UNKNOWN &&
	    fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
		return IFTODT(status.st_mode);
	return entry->d_type;
}

static int list(int folder, const char *path, unsigned depth, nd_tree_visitor *visit, void *context,
		struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct dirent **found = NULL;
	const char *separator = *path && path[strlen(path) - 1] == '/' ? "" : "/";
	int count = scandirat(folder, ".", &found, is_real_entry, versionsort);
	int r = count < 0 ? nd_fail(err, -errno, "reading %s", path) : 0;

	for (int i = 0; i < count && r >= 0; i++) {
		struct nd_tree_entry entry = {.folder = folder,
					      .name = found[i]->d_name,
					      .type = type_of(folder, found[i]),
					      .depth = depth};
		char *entry_path;

		if (asprintf(&entry_path, "%s%s%s", path, separator, entry.name) < 0) {
			r = nd_fail(err, -ENOMEM, "reading %s", path);
			break;
		}
		entry.path = entry_path;
		r = visit(&entry, context, err);
		free(entry_path);
	}
	for (int i = 0; i < count; i++)
		free(found[i]);
	return r;
}

int nd_tree_list(int folder, const char *path, nd_tree_visitor *visit, void *context,
		 struct nd_error *err)
{
	return list(folder, path, 1, visit, context, err);
}

int nd_tree_descend(const struct nd_tree_entry *entry, nd_tree_visitor *visit, void *context,
		    struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = openat(entry->folder, entry->name, FOLDER_FLAGS);

	if (folder < 0)
		return nd_fail(err, -errno, "reading %s", entry->path);
	if (entry->depth >= MAX_DEPTH)
		return nd_reject(err, -ELOOP, "folders are nested over %d deep at %s", MAX_DEPTH,
				 entry->path);
	return list(folder, entry->path, entry->depth + 1, visit, context, err);
}

bool nd_tree_is_mount(const struct nd_tree_entry *entry)
{
	struct stat inner, outer;

	return fstatat(entry->folder, entry->name, &inner, AT_SYMLINK_NOFOLLOW) == 0 &&
	       fstat(entry->folder, &outer) == 0 && inner.st_dev != outer.st_dev;
}

int nd_tree_remove(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	bool is_folder = entry->type == DT_DIR;

	if (is_folder && nd_tree_is_mount(entry))
		return nd_reject(err, -EXDEV, "%s is another file system", entry->path);
	if (is_folder && nd_tree_descend(entry, nd_tree_remove, NULL, err) < 0)
		return err->code;
	if (unlinkat(entry->folder, entry->name, is_folder ? AT_REMOVEDIR : 0) < 0 &&
	    errno != ENOENT)
		return nd_fail(err, -errno, "deleting %s", entry->path);
	return 0;
}

int nd_tree_empty(int folder, const char *path, struct nd_error *err)
{
	return nd_tree_list(folder, path, nd_tree_remove, NULL, err);
}

static int remove_if_empty(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	if (entry->type == DT_DIR && nd_tree_descend(entry, remove_if_empty, NULL, err) == 0)
		unlinkat(entry->folder, entry->name, AT_REMOVEDIR);
	return 0;
}

void nd_tree_prune(int folder)
{
	struct nd_error ignored;

	nd_tree_list(folder, "", remove_if_empty, NULL, &ignored);
}
