/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/routed/verdict.h"

#include "common/cleanup.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define DATE "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]"
#define TIME "[0-9][0-9][0-9][0-9][0-9][0-9]"

static struct nd_path_text parent_of(const char *path)
{
	struct nd_path_text copy, parent;

	snprintf(copy.text, sizeof(copy.text), "%s", path);
	snprintf(parent.text, sizeof(parent.text), "%s", dirname(copy.text));
	return parent;
}

/* The folders that LTTng puts between a session's output and a domain's folder. */
static bool is_lttng_folder(const char *path)
{
	static const char *const patterns[] = {
		".tmp_@(old|new)_chunk", "archives", DATE "T" TIME "*-+([0-9])", /* a chunk */
		"*-" DATE "-" TIME "-+([0-9])",					 /* a snapshot */
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], strrchr(path, '/') + 1, FNM_EXTMATCH) == 0)
			return true;
	return false;
}

static struct nd_path_text session_output_of(const char *origin)
{
	struct nd_path_text output = parent_of(origin);

	while (is_lttng_folder(output.text))
		output = parent_of(output.text);
	return output;
}

/* Shortens `path` until it names a folder. Fails if it may have passed one that exists. */
static int climb_to_existing(struct nd_path_text *path, struct stat *status, struct nd_error *err)
{
	for (int failure = 0;; *path = parent_of(path->text)) {
		int r = stat(path->text, status);

		if (r == 0 && S_ISDIR(status->st_mode))
			return failure;
		if (r < 0 && errno != ENOENT && errno != ENOTDIR)
			failure = nd_fail(err, -errno, "looking for %s", path->text);
		else if (r < 0 && lstat(path->text, status) == 0)
			failure = nd_reject(err, -ENOLINK, "%s is a dangling link", path->text);
		if (strcmp(path->text, "/") == 0)
			return failure;
	}
}

/* Desktops delete the mount point of a removable disk along with the mount. */
static bool holds_removable_disks(const char *path, const struct stat *status)
{
	struct stat parent;

	return fnmatch("?(/run)/media?(/+([!/]))", path, FNM_EXTMATCH) == 0 &&
	       stat(parent_of(path).text, &parent) == 0 && parent.st_dev == status->st_dev;
}

/* Finds the nearest folder to the trace's path that still exists, and fails unless that is on the
 * trace's file system. Deleting or moving a folder changes the one that held it. So where the path
 * breaks off at a folder that is older than the trace, the trace was on a mount there. */
static int find_ancestor(const struct nd_origin *origin, struct nd_path_text *ancestor,
			 struct nd_error *err)
{
	struct statvfs system;
	struct stat status;

	snprintf(ancestor->text, sizeof(ancestor->text), "%s", origin->path);
	if (climb_to_existing(ancestor, &status, err) < 0)
		return err->code;
	if (statvfs(ancestor->text, &system) < 0)
		return nd_fail(err, -errno, "examining %s", ancestor->text);

	bool breaks_off = strcmp(ancestor->text, origin->path) != 0;
	if ((origin->has_id && origin->id.file_system != system.f_fsid) ||
	    (breaks_off && (nd_is_before(status.st_mtim, origin->written) ||
			    holds_removable_disks(ancestor->text, &status))))
		return nd_reject(err, -ENODEV, "the file system of %s seems not to be mounted",
				 origin->path);
	return 0;
}

/* Searches the nearest existing folder at or above `place`. */
static int search_around(struct nd_path_text place, struct nd_links *links, struct nd_error *err)
{
	struct stat status;

	if (climb_to_existing(&place, &status, err) < 0)
		return err->code;
	return nd_links_search(links, place.text, ND_REACH_MOUNT, err);
}

/* Returns 1 if the trace's own folder has been searched, wherever it is, or has been deleted. A
 * handle also reaches what lies under a mount point, or outside a container's view. */
static int search_by_handle(const struct nd_origin *origin, const char *ancestor,
			    struct nd_links *links, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int neighbour = open(ancestor, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ND_CLEANUP(nd_closep) int own = nd_origin_open(origin, neighbour);
	struct stat status;

	if (own < 0)
		return own == -ESTALE && nd_file_system_keeps_handles(neighbour);
	if (fstat(own, &status) == 0 && status.st_nlink == 0)
		return 1;
	return nd_links_search_folder(links, own, origin->path, err) < 0 ? err->code : 1;
}

static void keep_first_error(int result, const struct nd_error *err, struct nd_error *first)
{
	if (result < 0 && first->code == 0)
		*first = *err;
}

/* The cheap searches come first. The last is needed even if the trace's own folder is known to be
 * deleted, as a copy of it has the same links. */
int nd_trace_is_gone(const struct nd_routed_folder *folder, struct nd_links *links,
		     struct nd_error *err)
{
	const struct nd_path_text output = session_output_of(folder->origin->path);
	struct nd_error failure;
	struct nd_path_text ancestor;

	if (nd_links_lead_to(links, folder->name))
		return 0;
	err->code = 0;
	keep_first_error(find_ancestor(folder->origin, &ancestor, &failure), &failure, err);

	int by_handle =
		err->code ? 0 : search_by_handle(folder->origin, ancestor.text, links, &failure);
	keep_first_error(by_handle, &failure, err);

	/* LTTng renames within the output, which may be a link or a mount. */
	if (!nd_links_lead_to(links, folder->name) && access(output.text, F_OK) == 0)
		keep_first_error(nd_links_search(links, output.text, ND_REACH_NEARBY, &failure),
				 &failure, err);
	if (!nd_links_lead_to(links, folder->name))
		keep_first_error(search_around(parent_of(output.text), links, &failure), &failure,
				 err);
	if (!nd_links_lead_to(links, folder->name)) {
		int r = nd_file_system_search(links, ancestor.text, &failure);

		keep_first_error(r == -EXDEV && by_handle == 1 ? 0 : r, &failure, err);
	}
	return nd_links_lead_to(links, folder->name) ? 0 : err->code ?: 1;
}

struct nd_path_text nd_session_name_of(const struct nd_routed_folder *folder)
{
	const struct nd_path_text output = session_output_of(folder->origin->path);
	struct nd_path_text name;

	snprintf(name.text, sizeof(name.text), "%s",
		 folder->session ?: strrchr(output.text, '/') + 1);
	return name;
}
