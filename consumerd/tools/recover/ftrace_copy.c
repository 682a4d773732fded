/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/recovery.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/list.h"
#include "consumerd/formats/dat/join.h"
#include "consumerd/formats/dat/names.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

struct sources {
	ND_LIST(struct nd_dat_regions) files;
	struct stat newest; /* the copy gets this file's attributes */
};

static void sources_deinit(struct sources *sources)
{
	for (ND_EACH(file, &sources->files))
		close(file->fd);
	free(sources->files.items);
}

static int by_age(const struct stat *a, const struct stat *b)
{
	return ND_COMPARE(a->st_mtim.tv_sec, b->st_mtim.tv_sec)
		       ?: ND_COMPARE(a->st_mtim.tv_nsec, b->st_mtim.tv_nsec);
}

static int add_source(struct sources *sources, const struct nd_shared_file *file,
		      struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = nd_shared_file_open_folder(file, err);
	struct stat status;
	int fd = folder < 0 ? folder : nd_shared_file_open(file, folder, O_RDONLY, &status, err);

	if (fd < 0)
		return fd;
	*nd_list_add(&sources->files) = (struct nd_dat_regions){fd, &file->cpus};
	if (by_age(&status, &sources->newest) >= 0)
		sources->newest = status;
	return 0;
}

static int write_copy(const struct nd_dat_work *work, const struct sources *sources,
		      struct nd_error *err)
{
	ND_CLEANUP(nd_dat_description_deinit) struct nd_dat_description description;

	if (nd_dat_work_describe(work, &description, err) < 0)
		return err->code;

	ND_CLEANUP(nd_closep)
	int copy = nd_directory_replace_file(work->fd, ND_DAT_TEMPORARY, 0600, err);
	if (copy < 0 || nd_dat_join_regions(copy, &description, sources->files.items,
					    sources->files.count, NULL, err) < 0)
		return err->code;
	if (nd_file_copy_attributes(copy, &sources->newest) < 0 ||
	    renameat(work->fd, ND_DAT_TEMPORARY, work->fd, ND_DAT_FILE) < 0)
		return nd_fail(err, -errno, "naming the copy");
	return 0;
}

int nd_copy_open_recording(const struct nd_dat_work *work, bool dry_run, struct nd_error *err)
{
	ND_CLEANUP(sources_deinit) struct sources sources = {0};
	struct stat earlier;

	for (const struct nd_shared_file *file = work->files; file; file = file->next)
		if (add_source(&sources, file, err) < 0)
			return err->code;

	const bool has_earlier = fstatat(work->fd, ND_DAT_FILE, &earlier, AT_SYMLINK_NOFOLLOW) == 0;
	if (work->count == 0 || (has_earlier && by_age(&earlier, &sources.newest) == 0))
		return 0;
	if (has_earlier && nd_dat_chunk_of_name(work->fd, ND_DAT_FILE) == 0)
		return nd_reject(err, -EEXIST, "another " ND_DAT_FILE " is in the way of the copy");
	if (dry_run || write_copy(work, &sources, err) == 0)
		return 1;
	unlinkat(work->fd, ND_DAT_TEMPORARY, 0);
	return err->code;
}
