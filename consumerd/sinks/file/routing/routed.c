/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/routing/routed.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/sinks/file/routing/layout.h"
#include "consumerd/sinks/file/routing/metadata_copy.h"
#include "consumerd/sinks/file/routing/origin.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
	UUID_LENGTH = 36,
	MAX_DIGITS = 20,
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
		strcpy(link->in_folder, slash + 1 + length + 1);
		link->owner = (uid_t)strtoul(link->folder, NULL, 10);
		found = true;
	}
	return found;
}

static int open_routed_folder(const struct nd_routed_link *link, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int disk = open(link->disk, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (disk < 0)
		return nd_fail(err, -errno, "opening %s", link->disk);

	int folder = nd_directory_open(disk, link->folder, err);
	return folder < 0 ? nd_wrap(err, "on %s", link->disk) : folder;
}

/* Opens the <domain> folder above a link, if the path from there is the same as its file's. */
static int open_domain_folder(int link_folder, const struct nd_routed_link *link)
{
	ND_CLEANUP(nd_closep) int domain = fcntl(link_folder, F_DUPFD_CLOEXEC, 0);
	struct stat expected, found;
	struct nd_error ignored;

	for (const char *at = link->in_folder; domain >= 0 && (at = strchr(at, '/')); at++) {
		ND_CLEANUP(nd_closep) int child = domain;

		domain = openat(child, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
	}

	ND_CLEANUP(nd_closep) int back = nd_routed_open_parent(domain, link, &ignored);
	if (fstat(link_folder, &expected) < 0 || back < 0 || fstat(back, &found) < 0 ||
	    found.st_dev != expected.st_dev || found.st_ino != expected.st_ino)
		return -1;
	return nd_take_fd(&domain);
}

/* An origin of version 1 does not identify its folder, but a copy of a link is younger than the
 * recording. The real one was made just before its file, or, for a finished ftrace file, just
 * before the last change to the routed folder. */
static bool is_as_old_as_recording(const struct nd_tree_entry *entry,
				   const struct nd_routed_link *link, int routed)
{
	struct timespec born, earliest, latest;
	struct stat folder;

	if (nd_dat_is_file(link->in_folder) && fstat(routed, &folder) == 0)
		latest = folder.st_mtim;
	else if (!nd_birth_time(routed, link->in_folder, &latest))
		return false;
	/* Another stream can make its link while the origin's text is yet to be written. */
	return nd_birth_time(entry->folder, entry->name, &born) &&
	       nd_birth_time(routed, ND_ORIGIN_FILE, &earliest) && !nd_is_before(born, earliest) &&
	       !nd_is_before(latest, born);
}

static bool is_own_folder(int link_folder, const struct nd_routed_link *link, int routed,
			  struct nd_origin *origin)
{
	ND_CLEANUP(nd_closep) int domain = open_domain_folder(link_folder, link);
	struct nd_error ignored;

	return domain >= 0 && nd_origin_read(routed, origin, &ignored) == 0 &&
	       nd_origin_is(origin, domain);
}

static bool is_in_own_trace(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
			    int routed, struct nd_origin *origin)
{
	return is_own_folder(entry->folder, link, routed, origin) &&
	       (origin->has_id || is_as_old_as_recording(entry, link, routed));
}

/* Only root can have changed the owner of the trace's own folder. */
static bool was_given_to(uid_t user, const struct nd_tree_entry *entry,
			 const struct nd_routed_link *link, int routed)
{
	ND_CLEANUP(nd_closep) int domain = open_domain_folder(entry->folder, link);
	struct nd_origin origin;
	struct stat status;

	return domain >= 0 && fstat(domain, &status) == 0 && status.st_uid == user &&
	       is_in_own_trace(entry, link, routed, &origin) && origin.id.owner != user;
}

bool nd_routed_folder_owns(int link_folder, const struct nd_routed_link *link)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_closep) int routed = open_routed_folder(link, &ignored);
	struct nd_origin origin;

	return routed >= 0 && is_own_folder(link_folder, link, routed, &origin);
}

bool nd_routed_link_owns(const struct nd_tree_entry *entry, const struct nd_routed_link *link)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_closep) int routed = open_routed_folder(link, &ignored);
	struct nd_origin origin;
	struct stat status;

	/* `cp -al` gives the link itself a second name. */
	return routed >= 0 && strcmp(entry->name, strrchr(link->target, '/') + 1) == 0 &&
	       fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       status.st_nlink == 1 && is_in_own_trace(entry, link, routed, &origin);
}

int nd_routed_open_folder(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
			  struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = open_routed_folder(link, err);
	struct stat of_link, of_folder;

	if (folder < 0)
		return folder;
	if (fstatat(entry->folder, entry->name, &of_link, AT_SYMLINK_NOFOLLOW) < 0 ||
	    fstat(folder, &of_folder) < 0)
		return nd_fail(err, -errno, "finding its owner");
	if (of_folder.st_uid != link->owner)
		return nd_reject(err, -EPERM, "%s does not belong to user %u", link->target,
				 link->owner);
	if (of_link.st_uid != link->owner && of_link.st_uid != 0 &&
	    !was_given_to(of_link.st_uid, entry, link, folder))
		return nd_reject(
			err, -EPERM,
			"the link belongs to user %u and its file to user %u; if you trust the link, give it to the file's owner with `chown -h`",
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
	if (!nd_routed_link_owns(entry, link))
		return 0;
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

int nd_routed_read_origin(int routed_folder, char path[PATH_MAX], struct nd_error *err)
{
	struct nd_origin origin;

	if (nd_origin_read(routed_folder, &origin, err) < 0)
		return err->code;
	stpcpy(path, origin.path);
	return 0;
}

/* Network file systems refuse a lease whenever their server has not delegated the file. */
static bool is_on_network(int file)
{
	struct statfs status;

	return fstatfs(file, &status) == 0 &&
	       (status.f_type == NFS_SUPER_MAGIC || status.f_type == CIFS_SUPER_MAGIC ||
		status.f_type == SMB2_SUPER_MAGIC);
}

/* The kernel grants a read lease only on a file that has no writer, in any namespace. */
bool nd_routed_is_still_idle(int file)
{
	signal(SIGIO, SIG_IGN); /* by which the kernel announces a writer */
	if (fcntl(file, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN && !is_on_network(file))
		return false;
	return !nd_has_writer(file);
}

enum {
	IDLE_TRIES = 10,
	IDLE_PAUSE_MS = 10
};

int nd_routed_open_idle(int folder, const char *name, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int file = nd_file_open_regular(folder, name, O_RDONLY, NULL, err);

	/* The kernel's worker that made the last write can hold a closed file for a moment. */
	for (int tries = 1; file >= 0 && !nd_routed_is_still_idle(file); tries++) {
		if (tries == IDLE_TRIES || nd_has_writer(file))
			return nd_reject(err, -EBUSY, "%s is still being written", name);
		poll(NULL, 0, IDLE_PAUSE_MS);
	}
	return nd_take_fd(&file);
}

static int refuse_stream(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	if (entry->type == DT_DIR)
		return nd_tree_descend(entry, refuse_stream, NULL, err);
	if (nd_is_metadata_copy(entry->name))
		return 0;
	if (entry->depth > 1 || strcmp(entry->name, ND_ORIGIN_FILE) != 0)
		return nd_reject(err, -ENOTEMPTY, "%s remains", entry->path);

	ND_CLEANUP(nd_closep) int origin = nd_routed_open_idle(entry->folder, entry->name, err);
	return origin < 0 ? origin : 0;
}

/* Unlike nd_tree_remove, this cannot delete a stream file that has appeared meanwhile. */
static int remove_copies_and_folders(const struct nd_tree_entry *entry, void *context,
				     struct nd_error *err)
{
	if (entry->type != DT_DIR)
		return nd_is_metadata_copy(entry->name) ? nd_tree_remove(entry, NULL, err) : 0;
	if (nd_tree_descend(entry, remove_copies_and_folders, NULL, err) < 0)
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
	    nd_tree_list(routed, folder, remove_copies_and_folders, NULL, &ignored) == 0)
		unlinkat(routed, ND_ORIGIN_FILE, 0);

	for (char *slash; path && (slash = strrchr(path, '/'));) {
		*slash = '\0';
		ND_CLEANUP(nd_closep) int parent = nd_directory_open(disk, path, &ignored);

		if (parent >= 0 && unlinkat(parent, slash + 1, AT_REMOVEDIR) < 0 && errno != ENOENT)
			return;
	}
}
