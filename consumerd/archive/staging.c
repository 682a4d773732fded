/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/staging.h"

#include "common/cleanup.h"
#include "consumerd/archive/chunk_paths.h"
#include "consumerd/archive/rclone.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define LINKS "links"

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
	ND_CLEANUP(nd_closep)
	int top = nd_directory_make(staging->temporary.folder, LINKS, 0700, err);

	if (top < 0)
		return nd_wrap(err, "%s", staging->temporary.path);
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

static int stage_in(struct nd_staging *staging, const char *place, struct nd_error *err)
{
	nd_temporary_remove(&staging->temporary);
	if (nd_temporary_make(&staging->temporary, place, err) < 0)
		return err->code;
	snprintf(staging->path.text, PATH_MAX, "%s/" LINKS, staging->temporary.path);
	return make_links(staging, err);
}

int nd_staging_init(struct nd_staging *staging, const char *place, struct nd_contents *contents,
		    size_t first, struct nd_error *err)
{
	*staging = (struct nd_staging){0};
	for (size_t i = first; i < MIN(contents->count, first + ND_STAGING_MAX_FILES); i++) {
		int descriptor = nd_contents_open(contents, &contents->files[i], err);

		if (descriptor < 0)
			return descriptor;
		insert(staging, descriptor, &contents->files[i]);
	}

	/* A full disk is when uploading matters most. */
	int r = stage_in(staging, place, err);
	return r == -ENOSPC || r == -EDQUOT ? stage_in(staging, "/dev/shm", err) : r;
}

void nd_staging_deinit(struct nd_staging *staging)
{
	for (size_t i = 0; i < staging->count; i++) {
		/* The files were written past the page cache, and should not stay in it now. */
		posix_fadvise(staging->descriptors[i], 0, 0, POSIX_FADV_DONTNEED);
		close(staging->descriptors[i]);
	}
	nd_temporary_remove(&staging->temporary);
}
