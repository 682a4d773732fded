/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/routing/route.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "consumerd/sinks/file/routing/layout.h"
#include "consumerd/sinks/file/routing/metadata_copy.h"
#include "consumerd/sinks/file/routing/origin.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static bool is_empty_but_for(int folder, const char *name)
{
	struct dirent **entries;
	int count = scandirat(folder, ".", &entries, NULL, NULL);
	bool empty = count >= 0;

	for (int i = 0; i < count; i++) {
		const char *found = entries[i]->d_name;

		empty &= strcmp(found, ".") == 0 || strcmp(found, "..") == 0 ||
			 strcmp(found, name) == 0;
		free(entries[i]);
	}
	if (count >= 0)
		free((void *)entries);
	return empty;
}

static void owner_path(const struct nd_route *route, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%u", route->disk, route->home->owner.uid);
}

/* Whoever may write to the disk's folder can put another under our name. */
static bool is_our_own(int folder)
{
	struct stat status;

	errno = EPERM;
	return fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
	       is_empty_but_for(folder, "");
}

/* Under a temporary name, so that no other thread or process finds it with the wrong owner. */
static int make_owner_folder(const char *path, const struct nd_identity *owner)
{
	char temporary[PATH_MAX + sizeof(".XXXXXX")];

	snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);
	if (!mkdtemp(temporary))
		return -errno;

	ND_CLEANUP(nd_closep)
	int fd = open(temporary, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0 && is_our_own(fd) && fchown(fd, owner->uid, owner->gid) == 0 &&
	    nd_file_rename_new(AT_FDCWD, temporary, AT_FDCWD, path) == 0)
		return 0;

	int r = errno == EEXIST ? 0 : -errno;
	rmdir(temporary);
	return r;
}

int nd_route_admit_owner(const struct nd_route *route, struct nd_error *err)
{
	const struct nd_identity *owner = &route->home->owner;
	char path[PATH_MAX];
	int r = 0;

	owner_path(route, path);
	if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	if (owner->foreign)
		r = make_owner_folder(path, owner);
	else if (mkdir(path, 0700) < 0 && errno != EEXIST)
		r = -errno;
	return r < 0 ? nd_fail(err, r, "creating %s", path) : 0;
}

/* On a disk that all may write to, somebody else could have made it first. */
static int open_owner_folder(const struct nd_route *route, struct nd_error *err)
{
	char path[PATH_MAX];
	struct stat status;

	owner_path(route, path);
	ND_CLEANUP(nd_closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return nd_fail(err, -errno, "opening %s", path);
	if (status.st_uid != route->home->owner.uid)
		return nd_reject(err, -EPERM, "%s belongs to user %u", path, status.st_uid);
	if ((status.st_mode & 077) && fchmod(fd, 0700) < 0)
		return nd_fail(err, -errno, "making %s private", path);
	return nd_take_fd(&fd);
}

static int make_folders(const struct nd_route *route, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int owner = open_owner_folder(route, err);
	if (owner < 0)
		return owner;

	ND_CLEANUP(nd_closep)
	int top = nd_directory_make(owner, route->home->route, ND_TRACE_FOLDER_MODE, err);
	if (top < 0)
		return top;
	nd_origin_write(top, route->home->directory, ND_TRACE_FILE_MODE);
	return nd_directory_make(top, route->directory, ND_TRACE_FOLDER_MODE, err);
}

int nd_route_create(const struct nd_route *route, int link_directory, const char *name,
		    nd_file_creator *create, struct nd_error *err)
{
	const char *separator = *route->directory ? "/" : "";
	char target[PATH_MAX];

	if (snprintf(target, sizeof(target), "%s/%u/%s/%s%s%s", route->disk, route->home->owner.uid,
		     route->home->route, route->directory, separator, name) >= PATH_MAX)
		return nd_fail(err, -ENAMETOOLONG, "naming %s on %s", name, route->disk);
	if (nd_is_metadata_copy(name))
		return nd_reject(err, -EEXIST, "its name is kept for the metadata there");

	/* An empty folder can vanish under us: another thread's may replace the owner's where there
	 * is no RENAME_NOREPLACE, and `gather` deletes those that it has emptied. */
	ND_CLEANUP(nd_closep) int folder = make_folders(route, err);
	if (folder == -ENOENT || folder == -ESTALE)
		folder = make_folders(route, err);
	if (folder < 0)
		return folder;

	unlinkat(link_directory, name, 0);
	if (symlinkat(target, link_directory, name) < 0)
		return nd_fail(err, -errno, "linking to %s", target);

	int file = create(folder, name, ND_TRACE_FILE_MODE, err);
	if (file >= 0)
		nd_metadata_copy_first(route, link_directory, folder);
	return file;
}

bool nd_route_read_link(const struct nd_route *route, int link_directory, const char *name,
			char disk[PATH_MAX])
{
	ssize_t length = readlinkat(link_directory, name, disk, PATH_MAX - 1);
	char below_disk[sizeof(route->home->route) + 16];

	disk[MAX(length, 0)] = '\0';
	if (length < 0)
		return errno == EINVAL;
	snprintf(below_disk, sizeof(below_disk), "/%u/%s/", route->home->owner.uid,
		 route->home->route);

	char *end = strstr(disk, below_disk);
	if (end)
		*end = '\0';
	return end;
}

/* `path` is below the owner's folder. */
static int remove_below_owner(const struct nd_route *route, const char *path, int flags,
			      struct nd_error *err)
{
	char *parent_path = strdupa(path);
	char *name = strrchr(parent_path, '/');

	*name++ = '\0';
	ND_CLEANUP(nd_closep) int owner = open_owner_folder(route, err);
	ND_CLEANUP(nd_closep)
	int parent = owner < 0 ? owner : nd_directory_open(owner, parent_path, err);
	if (parent < 0)
		return parent;
	return unlinkat(parent, name, flags) < 0 ? nd_fail(err, -errno, "removing %s", name) : 0;
}

int nd_route_remove(const struct nd_route *route, const char *name, struct nd_error *err)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/%s", route->home->route, route->directory, name);
	int r = remove_below_owner(route, path, 0, err);
	return r == 0 || r == -ENOENT ? 0 : nd_wrap(err, "a file stays on %s", route->disk);
}

/* Each folder from `path` upwards, while it is empty and its path is longer than `keep`. */
static void remove_upwards(const struct nd_route *route, char *path, size_t keep)
{
	struct nd_error ignored;

	while (strlen(path) > keep && remove_below_owner(route, path, AT_REMOVEDIR, &ignored) == 0)
		*strrchr(path, '/') = '\0';
}

static int open_below_owner(const struct nd_route *route, const char *path)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_closep) int owner = open_owner_folder(route, &ignored);

	return owner < 0 ? owner : nd_directory_open(owner, path, &ignored);
}

void nd_route_remove_empty_folders(const struct nd_route *route)
{
	const char *top = route->home->route;
	struct nd_error ignored; /* it holds no events */
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", top, route->directory);
	ND_CLEANUP(nd_closep) int innermost = open_below_owner(route, path);
	if (innermost >= 0)
		nd_metadata_copy_remove_if_alone(innermost);
	remove_upwards(route, path, strlen(top) + 1);

	ND_CLEANUP(nd_closep) int folder = open_below_owner(route, top);
	if (folder < 0 || !is_empty_but_for(folder, ND_ORIGIN_FILE))
		return;

	snprintf(path, sizeof(path), "%s/" ND_ORIGIN_FILE, top);
	remove_below_owner(route, path, 0, &ignored);

	/* This folder and its parent. Higher ones are shared with chunks that are being written. */
	snprintf(path, sizeof(path), "%s", top);
	remove_upwards(route, path, (size_t)(strrchr(top, '/') - top) - 1);
}
