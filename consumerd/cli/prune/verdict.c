/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/prune/verdict.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define DATE "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]"
#define TIME "[0-9][0-9][0-9][0-9][0-9][0-9]"

struct path {
	char text[PATH_MAX];
};

static struct path parent_of(const char *path)
{
	struct path copy, parent;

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

static struct path session_output_of(const char *origin)
{
	struct path output = parent_of(origin);

	while (is_lttng_folder(output.text))
		output = parent_of(output.text);
	return output;
}

/* Shortens `path` until it names a folder. */
static int climb_to_survivor(struct path *path, struct stat *status, struct nd_error *err)
{
	for (;; *path = parent_of(path->text)) {
		int r = stat(path->text, status);

		if (r == 0 && S_ISDIR(status->st_mode))
			return 0;
		if (r < 0 && errno != ENOENT && errno != ENOTDIR)
			return nd_fail(err, -errno, "looking for %s", path->text);
		if (r < 0 && lstat(path->text, status) == 0)
			return nd_reject(err, -ENOLINK, "%s is a dangling link", path->text);
	}
}

static bool is_before(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

/* Desktops delete the mount point of a removable disk along with the mount. */
static bool holds_removable_disks(const char *path, const struct stat *status)
{
	struct stat parent;

	return fnmatch("?(/run)/media?(/+([!/]))", path, FNM_EXTMATCH) == 0 &&
	       stat(parent_of(path).text, &parent) == 0 && parent.st_dev == status->st_dev;
}

/* Deleting or moving a folder changes the one that held it. Where the path breaks off at a folder
 * that is older than the trace, the trace was on a file system mounted there. */
static int check_mounted(const struct nd_routed_folder *folder, struct nd_error *err)
{
	struct path survivor;
	struct stat status;

	snprintf(survivor.text, sizeof(survivor.text), "%s", folder->origin);
	if (climb_to_survivor(&survivor, &status, err) < 0)
		return err->code;
	if (strcmp(survivor.text, folder->origin) == 0)
		return 0;
	if (is_before(status.st_mtim, folder->began) ||
	    holds_removable_disks(survivor.text, &status))
		return nd_reject(err, -ENODEV, "the file system of %s seems not to be mounted",
				 folder->origin);
	return 0;
}

/* Searches the nearest surviving folder at or above `place`. */
static int search_around(struct path place, struct nd_links *links, struct nd_error *err)
{
	struct stat status;

	if (climb_to_survivor(&place, &status, err) < 0)
		return err->code;
	return nd_links_search(links, place.text, ND_REACH_NEARBY, err);
}

int nd_trace_is_gone(const struct nd_routed_folder *folder, struct nd_links *links,
		     struct nd_error *err)
{
	if (folder->in_use || nd_links_lead_to(links, folder->name))
		return 0;
	if (folder->doubt)
		return nd_reject(err, -EINVAL, "%s", folder->doubt);

	/* LTTng renames within the output, which may be a link or a mount. People rename the output
	 * itself, and may then record under its old name. */
	struct path places[2] = {session_output_of(folder->origin)};
	int r = 0;

	places[1] = parent_of(places[0].text);
	for (size_t i = 0; i < ND_ARRAY_SIZE(places); i++) {
		struct nd_error doubt;

		if (search_around(places[i], links, &doubt) < 0) {
			*err = doubt;
			r = doubt.code;
		}
		if (nd_links_lead_to(links, folder->name))
			return 0;
	}
	return r < 0 || check_mounted(folder, err) < 0 ? err->code : 1;
}
