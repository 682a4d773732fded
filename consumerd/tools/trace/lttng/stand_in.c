/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/lttng/stand_in.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/temporary.h"
#include "common/tree.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* A trace can have thousands of folders, so their stand-ins share one temporary folder. */
static struct {
	struct nd_temporary folder;
	unsigned users, made;
} shared;

static int add_link(const struct nd_stand_in *stand_in, const char *name, const char *target,
		    struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *link = nd_path_join(stand_in->path, name);

	return symlink(target, link) < 0 ? nd_fail(err, -errno, "creating %s", link) : 0;
}

int nd_stand_in_add(struct nd_stand_in *stand_in, const char *name, int fd, struct nd_error *err)
{
	*nd_list_add(&stand_in->copies) = fd;
	if (!stand_in->path && nd_stand_in_begin(stand_in, err) < 0)
		return err->code;
	return add_link(stand_in, name, nd_fd_path(fd, "").text, err);
}

int nd_stand_in_new_file(struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *name = nd_path_join(nd_stand_in_place(), ".numadrain-XXXXXX");
	ND_CLEANUP(nd_closep) int fd = mkostemp(name, O_CLOEXEC);

	if (fd < 0 || unlink(name) < 0)
		return nd_fail(err, -errno, "making a file in %s (TMPDIR chooses the place)",
			       nd_stand_in_place());
	return nd_take_fd(&fd);
}

static int link_original(const struct nd_stand_in *stand_in, const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *absolute = realpath(path, NULL);

	if (!absolute)
		return nd_fail(err, -errno, "finding %s", path);
	return add_link(stand_in, basename(path), absolute, err);
}

static int append_run(int from, int to, const struct nd_packet_run *run)
{
	const uint64_t end = run->offset + run->size;

	for (off_t done = (off_t)run->offset; (uint64_t)done < end;) {
		/* The first shares blocks where it can, but works only within a file system. */
		ssize_t copied = copy_file_range(from, &done, to, NULL, end - done, 0);

		if (copied < 0)
			copied = sendfile(to, from, &done, end - done);
		if (copied <= 0)
			return copied < 0 ? -errno : -ENODATA;
	}
	return 0;
}

static int link_copy(struct nd_stand_in *stand_in, const char *path,
		     const struct nd_whole_part *whole, struct nd_error *err)
{
	ND_CLEANUP(nd_input_closep) FILE *original = nd_input_open(path, NULL, err);

	if (!original)
		return err->code;

	ND_CLEANUP(nd_closep) int copy = nd_stand_in_new_file(err);
	int r = MIN(copy, 0);
	for (ND_EACH(run, &whole->runs))
		r = r ?: append_run(fileno(original), copy, run);
	if (r < 0)
		return nd_fail(err, r, "copying its whole packets to %s (TMPDIR chooses the place)",
			       stand_in->path);
	return nd_stand_in_add(stand_in, basename(path), nd_take_fd(&copy), err);
}

/* /tmp is often memory, and stream files are large. */
const char *nd_stand_in_place(void)
{
	return nd_temporary_place("/var/tmp");
}

int nd_stand_in_begin(struct nd_stand_in *stand_in, struct nd_error *err)
{
	const char *place = nd_stand_in_place();
	char name[16];

	if (shared.users == 0 && nd_temporary_make(&shared.folder, place, err) < 0)
		return nd_wrap(err, "making room for whole packets (TMPDIR chooses the place)");
	shared.users++;
	snprintf(name, sizeof(name), "%u", shared.made++);
	stand_in->path = nd_path_join(shared.folder.path, name);
	if (mkdir(stand_in->path, 0700) < 0)
		return nd_fail(err, -errno, "creating %s (TMPDIR chooses the place)",
			       stand_in->path);
	return 0;
}

int nd_stand_in_make(struct nd_stand_in *stand_in, const struct nd_lttng_folder *folder,
		     struct nd_reading *reading, struct nd_error *err)
{
	if (nd_stand_in_begin(stand_in, err) < 0)
		return err->code;
	for (size_t i = 0; i < folder->files.count; i++) {
		const struct nd_whole_part *whole = &folder->whole[i];
		const char *file = folder->files.items[i].path;

		if (whole->selected && (whole->is_all ? link_original(stand_in, file, err)
						      : link_copy(stand_in, file, whole, err)) < 0)
			nd_reading_add_fault(reading, file, err);
	}

	ND_CLEANUP(nd_freep) char *metadata = nd_path_join(folder->base.path, "metadata");
	return link_original(stand_in, metadata, err);
}

void nd_stand_in_remove(struct nd_stand_in *stand_in)
{
	struct nd_error ignored;

	for (ND_EACH(copy, &stand_in->copies))
		close(*copy);
	free(stand_in->copies.items);
	if (!stand_in->path)
		return;

	ND_CLEANUP(nd_closep) int folder = open(stand_in->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder >= 0 && nd_tree_empty(folder, stand_in->path, &ignored) == 0)
		rmdir(stand_in->path);
	free(stand_in->path);
	if (--shared.users == 0)
		nd_temporary_remove(&shared.folder);
}
