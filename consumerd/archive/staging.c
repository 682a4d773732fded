/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/staging.h"

#include "common/cleanup.h"
#include "common/tree.h"
#include "consumerd/archive/chunk_paths.h"
#include "consumerd/archive/rclone.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static void insert(struct nd_staging *staging, int descriptor, const struct nd_content_file *file)
{
	size_t i = staging->count++;

	for (; i > 0 && staging->descriptors[i - 1] > descriptor; i--) {
		staging->descriptors[i] = staging->descriptors[i - 1];
		staging->files[i] = staging->files[i - 1];
	}
	staging->descriptors[i] = descriptor;
	staging->files[i] = file;
}

static int make_links(const struct nd_staging *staging, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int top = open(staging->path.text, FOLDER_FLAGS);

	if (top < 0)
		return nd_fail(err, -errno, "opening %s", staging->path.text);
	for (size_t i = 0; i < staging->count; i++) {
		const char *path = staging->files[i]->path;
		ND_CLEANUP(nd_closep)
		int folder = nd_directory_make(top, nd_path_parent(path).text, 0700, err);
		char target[48];

		if (folder < 0)
			return nd_wrap(err, "%s", staging->path.text);
		snprintf(target, sizeof(target), "/proc/self/fd/%zu", ND_RCLONE_FIRST_FILE + i);
		if (symlinkat(target, folder, basename(path)) < 0)
			return nd_fail(err, -errno, "making a link in %s", staging->path.text);
	}
	return 0;
}

void nd_staging_remove(const char *path)
{
	ND_CLEANUP(nd_closep) int top = open(path, FOLDER_FLAGS);
	struct nd_error ignored;

	if (top >= 0 && nd_tree_empty(top, path, &ignored) == 0)
		rmdir(path);
}

static int stage_at(struct nd_staging *staging, const char *path, struct nd_error *err)
{
	nd_staging_remove(path);
	if (mkdir(path, 0700) < 0)
		return nd_fail(err, -errno, "creating %s", path);
	snprintf(staging->path.text, PATH_MAX, "%s", path);
	return make_links(staging, err);
}

/* A full disk is when uploading matters most. */
static int stage_in_memory(struct nd_staging *staging, struct nd_error *err)
{
	char path[] = "/dev/shm/numadrain-archive.XXXXXX";

	if (!mkdtemp(path))
		return err->code;
	nd_staging_remove(staging->path.text);
	stpcpy(staging->path.text, path);
	return make_links(staging, err);
}

int nd_staging_init(struct nd_staging *staging, const char *path, struct nd_contents *contents,
		    size_t first, struct nd_error *err)
{
	*staging = (struct nd_staging){0};
	for (size_t i = first; i < MIN(contents->count, first + ND_STAGING_MAX_FILES); i++) {
		int descriptor = nd_contents_open(contents, &contents->files[i], err);

		if (descriptor < 0)
			return descriptor;
		insert(staging, descriptor, &contents->files[i]);
	}

	int r = stage_at(staging, path, err);
	return r == -ENOSPC || r == -EDQUOT ? stage_in_memory(staging, err) : r;
}

void nd_staging_deinit(struct nd_staging *staging)
{
	for (size_t i = 0; i < staging->count; i++) {
		/* The files were written past the page cache, and should not stay in it now. */
		posix_fadvise(staging->descriptors[i], 0, 0, POSIX_FADV_DONTNEED);
		close(staging->descriptors[i]);
	}
	nd_staging_remove(staging->path.text);
}
