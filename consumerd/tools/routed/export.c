/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/routed/export.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/sinks/file/routing/layout.h"
#include "consumerd/tools/routed/move.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* One folder of the copy. */
struct destination {
	int folder;
	const struct stat *top;
	struct nd_export_totals *totals;
	unsigned parts; /* of an ftrace recording, to be joined */
};

static nd_tree_visitor copy_entry;

bool nd_is_open_work_folder(const struct nd_tree_entry *entry)
{
	return entry->type == DT_DIR && strcmp(entry->name, ND_DAT_WORK_FOLDER) == 0 &&
	       faccessat(entry->folder, ND_DAT_WORK_FOLDER "/" ND_DAT_DESCRIPTION, F_OK, 0) == 0;
}

static int fill(struct destination *to, int from, const char *path, struct nd_error *err)
{
	unsigned failed = to->totals->failed;
	uint64_t ignored = 0;

	if (nd_tree_list(from, path, copy_entry, to, err) < 0)
		return err->code;
	/* A file joined from only some of the parts would look whole. */
	if (to->parts > 0 && to->totals->failed == failed &&
	    nd_gather_recording(to->folder, path, &ignored, err) < 0)
		return err->code;
	return fsync(to->folder) < 0 ? nd_fail(err, -errno, "flushing the copy of %s", path) : 0;
}

/* Each folder stays private until it is filled, so that its later owner cannot plant links. */
static int copy_folder(const struct nd_tree_entry *entry, const struct destination *parent,
		       struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int from = nd_directory_open(entry->folder, entry->name, err);
	struct stat status;

	if (from < 0 || fstat(from, &status) < 0)
		return nd_fail(err, from < 0 ? from : -errno, "reading %s", entry->path);
	if (status.st_dev == parent->top->st_dev && status.st_ino == parent->top->st_ino)
		return 0; /* the copy lies within the original */
	if (strlen(entry->path) >= PATH_MAX)
		return nd_fail(err, -ENAMETOOLONG, "reading %s", entry->name);

	ND_CLEANUP(nd_closep)
	int folder = nd_directory_make(parent->folder, entry->name, 0700, err);
	struct destination to = {.folder = folder, .top = parent->top, .totals = parent->totals};
	if (folder < 0)
		return nd_wrap(err, "copying %s", entry->path);

	int r = fill(&to, from, entry->path, err);
	nd_move_copy_attributes(folder, status);
	return r;
}

static int copy_file(const struct nd_tree_entry *entry, struct destination *to,
		     struct nd_error *err)
{
	if (nd_move_copy_to(entry, to->folder, &to->totals->bytes, err) < 0)
		return nd_wrap(err, "%s", entry->path);
	to->totals->files++;
	to->parts += nd_dat_is_numbered_file(entry->name);
	return 0;
}

static int copy_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct destination *to = context;
	struct nd_routed_link link;
	int r = 0;

	if (nd_move_is_leftover(entry->name) || strcmp(entry->name, ND_ORIGIN_FILE) == 0)
		return 0;
	if (nd_is_open_work_folder(entry))
		r = nd_reject(
			err, -EBUSY,
			"%s: its recording is still being written, or needs `numadrain recover`",
			entry->path);
	else if (entry->type == DT_DIR)
		r = copy_folder(entry, to, err);
	else if (entry->type == DT_REG || nd_routed_link_read(entry, &link))
		r = copy_file(entry, to, err);
	else
		nd_log_warning("%s: left out, as it is neither a file nor a link to a routed one",
			       entry->path);
	if (r < 0) {
		nd_log_warning("%s", err->text);
		to->totals->failed++;
	}
	return 0;
}

static int refuse_entry(const struct nd_tree_entry *entry, void *out, struct nd_error *err)
{
	return nd_reject(err, -ENOTEMPTY, "%s is not empty", (const char *)out);
}

int nd_export(int folder, const char *path, const char *out, struct nd_export_totals *totals,
	      struct nd_error *err)
{
	int is_new = nd_directory_make_all(out, err);
	struct stat original, top;

	*totals = (struct nd_export_totals){0};
	if (is_new < 0)
		return is_new;

	ND_CLEANUP(nd_closep) int copy = open(out, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (copy < 0 || fstat(copy, &top) < 0 || fstat(folder, &original) < 0)
		return nd_fail(err, -errno, "opening %s", out);
	if (nd_tree_list(copy, out, refuse_entry, (void *)out, err) < 0)
		return err->code;
	if (is_new)
		fchmod(copy, 0700);

	int r = fill(&(struct destination){.folder = copy, .top = &top, .totals = totals}, folder,
		     path, err);
	if (is_new)
		nd_move_copy_attributes(copy, original);
	return r;
}
