/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/routed.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "consumerd/dat/names.h"
#include "consumerd/sinks/file/layout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
	UUID_LENGTH = 36,
	MAX_DIGITS = 20,
	FILE_FLAGS = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
};

static bool is_made_of(const char *name, const char *characters, size_t least, size_t most)
{
	size_t length = strspn(name, characters);

	return !name[length] && length >= least && length <= most;
}

bool nd_routed_name_fits(const char *name, enum nd_routed_level level)
{
	if (level == ND_ROUTED_DAEMON)
		return is_made_of(name, "0123456789abcdef-", UUID_LENGTH, UUID_LENGTH);
	if (level == ND_ROUTED_DOMAIN)
		return strcmp(name, "ust") == 0 || strcmp(name, "kernel") == 0 ||
		       strcmp(name, ND_FTRACE_DOMAIN) == 0;
	return is_made_of(name, "0123456789", 1, MAX_DIGITS);
}

/* The length of the "<uid>/.../<domain>" with which `path` starts, or 0. */
static size_t routed_folder_length(const char *path)
{
	const char *rest = path;

	for (int level = ND_ROUTED_USER; level <= ND_ROUTED_DOMAIN; level++) {
		char name[NAME_MAX + 1];
		size_t length = strcspn(rest, "/");

		snprintf(name, sizeof(name), "%.*s", (int)length, rest);
		if (!rest[length] || !nd_routed_name_fits(name, level))
			return 0;
		rest += length + 1;
	}
	return (size_t)(rest - path) - 1;
}

bool nd_routed_link_read(const struct nd_tree_entry *entry, struct nd_routed_link *link)
{
	ssize_t size = readlinkat(entry->folder, entry->name, link->target, PATH_MAX - 1);
	bool found = false;

	if (size <= 0 || link->target[0] != '/')
		return false;
	link->target[size] = '\0';

	/* The last match wins: a disk's own path may be anything. */
	for (const char *slash = link->target; slash; slash = strchr(slash + 1, '/')) {
		int length = (int)routed_folder_length(slash + 1);

		if (length == 0)
			continue;
		snprintf(link->disk, sizeof(link->disk), "%.*s", (int)(slash + 1 - link->target),
			 link->target);
		snprintf(link->folder, sizeof(link->folder), "%.*s", length, slash + 1);
		link->in_folder = slash + 1 + length + 1;
		link->owner = (uid_t)strtoul(link->folder, NULL, 10);
		found = true;
	}
	return found;
}

int nd_routed_open_folder(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
			  struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int disk = open(link->disk, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat of_link, of_folder;

	if (disk < 0)
		return nd_fail(err, -errno, "opening %s", link->disk);

	ND_CLEANUP(nd_closep) int folder = nd_directory_open(disk, link->folder, err);
	if (folder < 0)
		return nd_wrap(err, "on %s", link->disk);
	if (fstatat(entry->folder, entry->name, &of_link, AT_SYMLINK_NOFOLLOW) < 0 ||
	    fstat(folder, &of_folder) < 0)
		return nd_fail(err, -errno, "finding its owner");
	if (of_folder.st_uid != link->owner)
		return nd_reject(err, -EPERM, "%s does not belong to user %u", link->target,
				 link->owner);
	if (of_link.st_uid != link->owner && of_link.st_uid != 0)
		return nd_reject(err, -EPERM,
				 "the link belongs to user %u, and its file to user %u",
				 of_link.st_uid, link->owner);
	return nd_take_fd(&folder);
}

int nd_routed_open_parent(int routed_folder, const struct nd_routed_link *link,
			  struct nd_error *err)
{
	return nd_directory_open(routed_folder, dirname(strdupa(link->in_folder)), err);
}

static int remove_target(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
			 struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = nd_routed_open_folder(entry, link, err);
	ND_CLEANUP(nd_closep)
	int parent = folder < 0 ? folder : nd_routed_open_parent(folder, link, err);

	if (parent < 0)
		return parent == -ENOENT ? 0 : parent;
	if (unlinkat(parent, strrchr(link->target, '/') + 1, 0) < 0 && errno != ENOENT)
		return nd_fail(err, -errno, "deleting %s", link->target);

	ND_CLEANUP(nd_closep) int disk = open(link->disk, O_PATH | O_DIRECTORY | O_CLOEXEC);
	nd_routed_tidy(disk, link->folder);
	return 0;
}

int nd_routed_remove(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct nd_routed_link link;

	if (entry->type == DT_LNK && nd_routed_link_read(entry, &link) &&
	    remove_target(entry, &link, err) < 0)
		return err->code;
	if (entry->type == DT_DIR && !nd_tree_is_mount(entry) &&
	    nd_tree_descend(entry, nd_routed_remove, NULL, err) < 0)
		return err->code;
	return nd_tree_remove(entry, NULL, err);
}

int nd_routed_read_origin(int routed_folder, char origin[PATH_MAX], struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int file = openat(routed_folder, ND_ORIGIN_FILE, FILE_FLAGS);
	char header[sizeof(ND_ORIGIN_HEADER)] = "";
	ssize_t size;

	if (file < 0 || read(file, header, sizeof(header) - 1) < 0 ||
	    (size = read(file, origin, PATH_MAX)) < 0)
		return nd_fail(err, -errno, "reading " ND_ORIGIN_FILE);
	if (strcmp(header, ND_ORIGIN_HEADER) != 0)
		return nd_reject(err, -EPROTO, ND_ORIGIN_FILE " is of an unknown version");
	if (size == 0 || size == PATH_MAX || origin[0] != '/' || memchr(origin, '\0', size))
		return nd_reject(err, -EPROTO, ND_ORIGIN_FILE " holds no absolute path");
	origin[size] = '\0';
	return 0;
}

/* The kernel grants a read lease only on a file that has no writer, in any namespace. */
int nd_routed_open_idle(int folder, const char *name, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int file = nd_file_open_regular(folder, name, O_RDONLY, NULL, err);

	if (file < 0)
		return file;
	signal(SIGIO, SIG_IGN); /* by which the kernel announces a writer */
	if (fcntl(file, F_SETLEASE, F_RDLCK) == 0)
		return nd_take_fd(&file);
	if (errno == EAGAIN)
		return nd_reject(err, -EBUSY, "%s is still being written", name);
	return nd_fail(err, -errno, "cannot tell whether %s is being written: taking a lease",
		       name);
}

bool nd_routed_is_still_idle(int file)
{
	return fcntl(file, F_GETLEASE) == F_RDLCK;
}

static int refuse_stream(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	if (entry->type == DT_DIR)
		return nd_tree_descend(entry, refuse_stream, NULL, err);
	if (entry->depth > 1 || strcmp(entry->name, ND_ORIGIN_FILE) != 0)
		return nd_reject(err, -ENOTEMPTY, "%s remains", entry->path);

	ND_CLEANUP(nd_closep) int origin = nd_routed_open_idle(entry->folder, entry->name, err);
	return origin < 0 ? origin : 0;
}

/* Unlike nd_tree_remove, this cannot take a file that has appeared meanwhile. */
static int remove_if_hollow(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	if (entry->type != DT_DIR)
		return 0;
	if (nd_tree_descend(entry, remove_if_hollow, NULL, err) < 0)
		return err->code;
	if (unlinkat(entry->folder, entry->name, AT_REMOVEDIR) < 0)
		return nd_fail(err, -errno, "deleting %s", entry->path);
	return 0;
}

void nd_routed_tidy(int disk, const char *folder)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_closep) int routed = nd_directory_open(disk, folder, &ignored);
	ND_CLEANUP(nd_freep) char *path = strdup(folder);

	if (routed >= 0 && nd_tree_list(routed, folder, refuse_stream, NULL, &ignored) == 0 &&
	    nd_tree_list(routed, folder, remove_if_hollow, NULL, &ignored) == 0)
		unlinkat(routed, ND_ORIGIN_FILE, 0);

	for (char *slash; path && (slash = strrchr(path, '/'));) {
		*slash = '\0';
		ND_CLEANUP(nd_closep) int parent = nd_directory_open(disk, path, &ignored);

		if (parent >= 0 && unlinkat(parent, slash + 1, AT_REMOVEDIR) < 0 && errno != ENOENT)
			return;
	}
}
