/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/routed/move.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/formats/sidecar/ending.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define COPY_SUFFIX ".gathering"
#define MARKER_SUFFIX ".gathered"

/* The routed file. */
struct original {
	int disk, folder, file;
	const char *name;
	struct stat status; /* with the owner that it is to have in the trace's folder */
	bool may_be_busy;
};

struct name {
	char text[NAME_MAX + sizeof("." COPY_SUFFIX)];
};

static struct name hidden_name(const char *name, const char *suffix)
{
	struct name hidden;

	snprintf(hidden.text, sizeof(hidden.text), ".%s%s", name, suffix);
	return hidden;
}

/* Whether this is a marker; if so, of which name. */
static bool read_marker_name(const char *marker, struct name *name)
{
	int length = (int)strlen(marker) - (int)strlen("." MARKER_SUFFIX);

	if (length <= 0 || marker[0] != '.' || strcmp(marker + 1 + length, MARKER_SUFFIX) != 0)
		return false;
	snprintf(name->text, sizeof(name->text), "%.*s", length, marker + 1);
	return true;
}

bool nd_move_is_leftover(const char *name)
{
	return fnmatch(".?*@(" COPY_SUFFIX "|" MARKER_SUFFIX ")", name, FNM_EXTMATCH) == 0;
}

static void original_deinit(struct original *original)
{
	nd_closep(&original->file);
	nd_closep(&original->folder);
	nd_closep(&original->disk);
}

static int open_file(struct original *original, int folder, struct nd_error *err)
{
	original->file = original->may_be_busy
				 ? nd_file_open_regular(folder, original->name, O_RDONLY, NULL, err)
				 : nd_routed_open_idle(folder, original->name, err);
	if (original->file < 0)
		return original->file;
	if (fstat(original->file, &original->status) < 0)
		return nd_fail(err, -errno, "opening %s", original->name);
	return 0;
}

/* `chown -R` changes the links and not their files, and `chown -RL` the files and their folder. */
static int choose_owner(struct original *original, const struct nd_tree_entry *entry,
			const struct nd_routed_link *link, struct nd_error *err)
{
	struct stat of_link, of_folder, *of_file = &original->status;

	if (fstatat(entry->folder, entry->name, &of_link, AT_SYMLINK_NOFOLLOW) < 0 ||
	    fstat(entry->folder, &of_folder) < 0)
		return nd_fail(err, -errno, "finding its owner");
	if (of_file->st_uid != link->owner && of_file->st_uid != of_folder.st_uid)
		return nd_reject(err, -EPERM, "%s does not belong to user %u", link->target,
				 link->owner);
	if (geteuid() == 0 && of_file->st_uid == link->owner && of_link.st_uid != link->owner) {
		of_file->st_uid = of_link.st_uid;
		of_file->st_gid = of_link.st_gid;
	}
	return 0;
}

static int open_original(struct original *original, const struct nd_tree_entry *entry,
			 const struct nd_routed_link *link, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int routed = nd_routed_open_folder(entry, link, err);

	original->name = strrchr(link->target, '/') + 1;
	original->disk = open(link->disk, O_PATH | O_DIRECTORY | O_CLOEXEC);
	original->folder = routed < 0 ? routed : nd_routed_open_parent(routed, link, err);
	if (original->folder >= 0 && open_file(original, original->folder, err) == 0)
		return choose_owner(original, entry, link, err);
	if (err->code == -ENOENT)
		return nd_reject(err, -ENOENT, "dangling link to %s; is that disk mounted?",
				 link->target);
	if (err->code == -EACCES && geteuid() != 0 && geteuid() != link->owner)
		return nd_reject(
			err, -EACCES,
			"its file is on %s among those of user %u; have root run this command",
			link->disk, link->owner);
	return err->code;
}

int nd_move_open(const struct nd_tree_entry *entry, struct nd_error *err)
{
	ND_CLEANUP(original_deinit)
	struct original original = {.disk = -1, .folder = -1, .file = -1};
	struct nd_routed_link link;

	if (!nd_routed_link_read(entry, &link))
		return nd_routed_open_idle(entry->folder, entry->name, err);
	return open_original(&original, entry, &link, err) < 0 ? err->code
							       : nd_take_fd(&original.file);
}

static bool may_go_on(const struct original *original)
{
	return original->may_be_busy || nd_routed_is_still_idle(original->file);
}

void nd_move_copy_attributes(int copy, struct stat status)
{
	if (geteuid() != 0)
		status.st_uid = geteuid();
	nd_file_copy_attributes(copy, &status);
}

static int write_copy(const struct original *original, int folder, const char *name,
		      struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int copy = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	const off_t size = original->status.st_size;
	off_t offset = 0;
	ssize_t sent = 1;

	if (copy < 0)
		return nd_fail(err, -errno, "creating %s", name);
	/* Copy in steps, because a new writer is blocked until we give up the lease. */
	while (sent > 0 && offset < size && may_go_on(original))
		sent = sendfile(copy, original->file, &offset,
				MIN((uint64_t)(size - offset), 64 * ND_MIB));
	if (sent >= 0)
		nd_move_copy_attributes(copy, original->status);
	if (sent < 0 || fsync(copy) < 0)
		return nd_fail(err, -errno, "copying %s", nd_size_format(size).text);
	if (!may_go_on(original) || (offset < size && !original->may_be_busy))
		return nd_reject(err, -EBUSY, "%s is being written again", original->name);
	return 0;
}

/* With a `marked` link, this also makes the marker (step 2 in move.h). */
static int put_copy(const struct original *original, int folder, const char *name,
		    const struct nd_routed_link *marked, struct nd_error *err)
{
	struct name copy = hidden_name(name, COPY_SUFFIX);
	struct name marker = hidden_name(name, MARKER_SUFFIX);

	unlinkat(folder, copy.text, 0);
	int r = write_copy(original, folder, copy.text, err);
	if (r == 0 && ((marked && symlinkat(marked->target, folder, marker.text) < 0) ||
		       renameat(folder, copy.text, folder, name) < 0))
		r = nd_fail(err, -errno, "naming the copy");
	if (r < 0) {
		unlinkat(folder, copy.text, 0);
		unlinkat(folder, marker.text, 0);
	}
	return r;
}

int nd_move_copy_to(const struct nd_tree_entry *entry, int folder, uint64_t *bytes,
		    struct nd_error *err)
{
	ND_CLEANUP(original_deinit)
	struct original original = {
		.disk = -1, .folder = -1, .file = -1, .name = entry->name, .may_be_busy = true};
	struct nd_routed_link link;
	int r = nd_routed_link_read(entry, &link) ? open_original(&original, entry, &link, err)
						  : open_file(&original, entry->folder, err);

	if (r < 0)
		return r;
	if (nd_has_writer(original.file))
		nd_log_warning_once("%s is still being written, so the copy lacks what comes later",
				    entry->path);
	if (put_copy(&original, folder, entry->name, NULL, err) < 0)
		return err->code;
	*bytes += (uint64_t)original.status.st_size;
	return 0;
}

static int delete_original(struct original *original, const struct nd_routed_link *link,
			   int trace_folder, struct nd_error *err)
{
	if (fsync(trace_folder) < 0)
		return nd_fail(err, -errno, "flushing the folder");
	nd_closep(&original->file); /* NFS and FUSE would keep it under another name */
	if (unlinkat(original->folder, original->name, 0) < 0)
		return nd_fail(err, -errno, "deleting %s", link->target);
	return 0;
}

static int move(struct original *original, const struct nd_tree_entry *entry,
		const struct nd_routed_link *link, struct nd_error *err)
{
	if (renameat(original->folder, original->name, entry->folder, entry->name) == 0) {
		if (geteuid() == 0)
			nd_move_copy_attributes(original->file, original->status);
		return 0;
	}
	if (errno != EXDEV)
		return nd_fail(err, -errno, "moving %s", link->target);
	if (put_copy(original, entry->folder, entry->name, link, err) < 0 ||
	    delete_original(original, link, entry->folder, err) < 0)
		return err->code;
	unlinkat(entry->folder, hidden_name(entry->name, MARKER_SUFFIX).text, 0);
	return 0;
}

static bool is_copy_of(const struct original *original, int folder, const char *name)
{
	struct stat status;

	return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISREG(status.st_mode) && status.st_size == original->status.st_size;
}

static int finish_interrupted_move(struct original *original, const struct nd_tree_entry *marker,
				   const char *name, const struct nd_routed_link *link,
				   struct nd_error *err)
{
	int r = open_original(original, marker, link, err);

	if (r == 0 && is_copy_of(original, marker->folder, name) &&
	    nd_routed_folder_owns(marker->folder, link))
		r = delete_original(original, link, marker->folder, err);
	if (r < 0 && r != -ENOENT)
		return r;
	nd_routed_tidy(original->disk, link->folder);
	return unlinkat(marker->folder, marker->name, 0) < 0 ? nd_fail(err, -errno, "deleting it")
							     : 0;
}

bool nd_move_takes_file(const struct nd_tree_entry *entry, const struct nd_routed_link *link)
{
	struct name name;

	return read_marker_name(entry->name, &name) ? nd_routed_folder_owns(entry->folder, link)
						    : nd_routed_link_owns(entry, link);
}

int nd_move_home(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
		 uint64_t *bytes, struct nd_error *err)
{
	ND_CLEANUP(original_deinit)
	struct original original = {.disk = -1, .folder = -1, .file = -1};
	struct name name;

	if (read_marker_name(entry->name, &name))
		return finish_interrupted_move(&original, entry, name.text, link, err);

	if (open_original(&original, entry, link, err) < 0)
		return err->code;
	if (nd_routed_link_owns(entry, link)) {
		if (move(&original, entry, link, err) < 0)
			return err->code;
		nd_routed_tidy(original.disk, link->folder);
	} else if (put_copy(&original, entry->folder, entry->name, NULL, err) < 0) {
		return err->code;
	}
	*bytes = (uint64_t)original.status.st_size;
	return 1;
}
