/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/gather/move.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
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
	struct stat status;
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

static void original_deinit(struct original *original)
{
	nd_closep(&original->file);
	nd_closep(&original->folder);
	nd_closep(&original->disk);
}

static int open_original(struct original *original, const struct nd_tree_entry *entry,
			 const struct nd_routed_link *link, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int routed = nd_routed_open_folder(entry, link, err);

	original->name = strrchr(link->target, '/') + 1;
	original->disk = open(link->disk, O_PATH | O_DIRECTORY | O_CLOEXEC);
	original->folder = routed < 0 ? routed : nd_routed_open_parent(routed, link, err);
	if (original->folder < 0)
		return err->code;
	original->file = nd_routed_open_idle(original->folder, original->name, err);
	if (original->file < 0)
		return err->code;
	if (fstat(original->file, &original->status) < 0)
		return nd_fail(err, -errno, "opening %s", link->target);
	if (original->status.st_uid != link->owner)
		return nd_reject(err, -EPERM, "%s does not belong to user %u", link->target,
				 link->owner);
	return 0;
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

static int write_copy(const struct original *original, int folder, const char *name,
		      struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int copy = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ssize_t sent = 1;

	if (copy < 0)
		return nd_fail(err, -errno, "creating %s", name);
	/* In steps, because a writer that has come waits for our lease. */
	while (sent > 0 && nd_routed_is_still_idle(original->file))
		sent = sendfile(copy, original->file, NULL, 64 * ND_MIB);
	if (sent < 0 || nd_file_copy_attributes(copy, &original->status) < 0 || fsync(copy) < 0)
		return nd_fail(err, -errno, "copying %s",
			       nd_size_format(original->status.st_size).text);
	if (sent > 0 || !nd_routed_is_still_idle(original->file))
		return nd_reject(err, -EBUSY, "%s is being written again", original->name);
	return 0;
}

static int replace_link_by_copy(const struct original *original, const struct nd_tree_entry *entry,
				const struct nd_routed_link *link, struct nd_error *err)
{
	struct name copy = hidden_name(entry->name, COPY_SUFFIX);
	struct name marker = hidden_name(entry->name, MARKER_SUFFIX);
	int folder = entry->folder;

	unlinkat(folder, copy.text, 0);
	int r = write_copy(original, folder, copy.text, err);
	if (r == 0 && (symlinkat(link->target, folder, marker.text) < 0 ||
		       renameat(folder, copy.text, folder, entry->name) < 0))
		r = nd_fail(err, -errno, "replacing the link");
	if (r < 0) {
		unlinkat(folder, copy.text, 0);
		unlinkat(folder, marker.text, 0);
	}
	return r;
}

static int delete_original(const struct original *original, const struct nd_routed_link *link,
			   int trace_folder, struct nd_error *err)
{
	if (fsync(trace_folder) < 0)
		return nd_fail(err, -errno, "flushing the folder");
	if (unlinkat(original->folder, original->name, 0) < 0)
		return nd_fail(err, -errno, "deleting %s", link->target);
	return 0;
}

static int move(const struct original *original, const struct nd_tree_entry *entry,
		const struct nd_routed_link *link, struct nd_error *err)
{
	if (renameat(original->folder, original->name, entry->folder, entry->name) == 0)
		return 0;
	if (errno != EXDEV)
		return nd_fail(err, -errno, "moving %s", link->target);
	if (replace_link_by_copy(original, entry, link, err) < 0 ||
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

static int settle(struct original *original, const struct nd_tree_entry *marker, const char *name,
		  const struct nd_routed_link *link, struct nd_error *err)
{
	int r = open_original(original, marker, link, err);

	if (r == 0 && is_copy_of(original, marker->folder, name))
		r = delete_original(original, link, marker->folder, err);
	if (r < 0 && r != -ENOENT)
		return r;
	nd_routed_tidy(original->disk, link->folder);
	return unlinkat(marker->folder, marker->name, 0) < 0 ? nd_fail(err, -errno, "deleting it")
							     : 0;
}

int nd_move_home(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
		 uint64_t *bytes, struct nd_error *err)
{
	ND_CLEANUP(original_deinit)
	struct original original = {.disk = -1, .folder = -1, .file = -1};
	struct name name;

	if (read_marker_name(entry->name, &name))
		return settle(&original, entry, name.text, link, err);

	int r = open_original(&original, entry, link, err);
	if (r == -ENOENT)
		return nd_reject(err, r, "dangling link to %s; is that disk mounted?",
				 link->target);
	if (r < 0 || move(&original, entry, link, err) < 0)
		return err->code;
	nd_routed_tidy(original.disk, link->folder);
	*bytes = (uint64_t)original.status.st_size;
	return 1;
}
