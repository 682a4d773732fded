/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/routed/export.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/list.h"
#include "consumerd/formats/dat/join.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/table.h"
#include "consumerd/tools/routed/move.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define COPY "." ND_DAT_FILE ".gathering"

struct parts {
	ND_LIST(int) files;
	uint64_t chunk, bytes;
	struct stat status; /* of the last */
};

static void parts_deinit(struct parts *parts)
{
	for (ND_EACH(file, &parts->files))
		close(*file);
	free(parts->files.items);
}

static int open_part(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct parts *parts = context;

	if (!nd_dat_is_numbered_file(entry->name))
		return 0;

	ND_CLEANUP(nd_closep) int file = nd_move_open(entry, err);
	ND_CLEANUP(nd_freep)
	struct nd_dat_table *table = file < 0 ? NULL : nd_dat_table_read(file, err);
	if (!table && file >= 0 && err->code == -ENOMSG)
		return 0; /* not our file, despite its name */
	if (!table && err->code == -ENOENT)
		return nd_reject(err, -ENOENT, "%s: dangling link; is its disk mounted?",
				 entry->path);
	if (!table)
		return nd_wrap(err, "%s", entry->path);
	if (parts->files.count > 0 && table->heading.chunk != parts->chunk)
		return nd_reject(err, -EINVAL, "%s is of another recording than its neighbours",
				 entry->path);
	if (fstat(file, &parts->status) < 0)
		return nd_fail(err, -errno, "examining %s", entry->path);
	parts->chunk = table->heading.chunk;
	parts->bytes += (uint64_t)parts->status.st_size;
	*nd_list_add(&parts->files) = nd_take_fd(&file);
	return 0;
}

static int write_joined(int folder, const struct parts *parts, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int copy = nd_directory_replace_file(folder, COPY, 0600, err);
	int r = copy < 0 ? copy : nd_dat_join(copy, parts->files.items, parts->files.count, err);

	if (r == 0 && (nd_file_copy_attributes(copy, &parts->status) < 0 ||
		       renameat(folder, COPY, folder, ND_DAT_FILE) < 0))
		r = nd_fail(err, -errno, "naming the joined file");
	if (r < 0)
		unlinkat(folder, COPY, 0);
	return r;
}

/* True if the file is ours, and of that chunk. */
static bool is_of_chunk(int file, uint64_t chunk)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_freep) struct nd_dat_table *table = nd_dat_table_read(file, &ignored);

	return table && table->heading.chunk == chunk;
}

static int join(int folder, const struct parts *parts, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int earlier = openat(folder, ND_DAT_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	bool is_free = earlier < 0 && errno == ENOENT;

	if (!is_free && !is_of_chunk(earlier, parts->chunk))
		return nd_reject(err, -EEXIST, "another " ND_DAT_FILE " is in the way");
	if (is_free && write_joined(folder, parts, err) < 0)
		return err->code;
	return fsync(folder) < 0 ? nd_fail(err, -errno, "flushing the folder") : 0;
}

static int delete_part(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct parts *parts = context;
	ND_CLEANUP(nd_closep)
	int file = nd_dat_is_numbered_file(entry->name) ? nd_move_open(entry, err) : -1;

	return file >= 0 && is_of_chunk(file, parts->chunk) ? nd_routed_remove(entry, NULL, err)
							    : 0;
}

int nd_gather_recording(int folder, const char *path, uint64_t *bytes, struct nd_error *err)
{
	ND_CLEANUP(parts_deinit) struct parts parts = {0};

	if (faccessat(folder, ND_DAT_WORK_FOLDER "/" ND_DAT_DESCRIPTION, F_OK, 0) == 0)
		return nd_reject(
			err, -EBUSY,
			"%s: its recording is still being written, or needs `numadrain recover`",
			path);
	if (nd_tree_list(folder, path, open_part, &parts, err) < 0)
		return err->code;
	if (parts.files.count == 0)
		return 0;
	if (join(folder, &parts, err) < 0)
		return nd_wrap(err, "joining the files of %s", path);
	if (nd_tree_list(folder, path, delete_part, &parts, err) < 0)
		return err->code;
	*bytes += parts.bytes;
	return (int)parts.files.count;
}
