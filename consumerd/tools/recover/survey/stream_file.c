/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/scan.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/sinks/file/routing/routed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

bool nd_is_stream_entry(const struct nd_tree_entry *entry)
{
	return entry->type != DT_DIR && nd_ctf_is_stream_name(entry->name);
}

static int open_idle(int folder, const char *name, int access, struct nd_error *err)
{
	int leased = nd_routed_open_idle(folder, name, err);

	if (leased < 0)
		return leased;
	close(leased);
	return nd_file_open_regular(folder, name, access, NULL, err);
}

static int open_routed(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
		       int access, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int routed = nd_routed_open_folder(entry, link, err);
	ND_CLEANUP(nd_closep)
	int folder = routed < 0 ? routed : nd_routed_open_parent(routed, link, err);
	struct stat status;

	if (folder == -ENOENT)
		return nd_reject(
			err, -ENOMEDIUM,
			"the link to %s dangles; mount its disk, or delete the link to do without",
			link->target);
	if (folder < 0)
		return folder;

	ND_CLEANUP(nd_closep) int file = open_idle(folder, basename(link->target), access, err);
	if (file < 0)
		return file;
	if (fstat(file, &status) < 0 || status.st_uid != link->owner)
		return nd_reject(err, -EPERM, "%s does not belong to user %u", link->target,
				 link->owner);
	return nd_take_fd(&file);
}

int nd_stream_file_open(int folder, const char *name, int access, struct nd_error *err)
{
	const struct nd_tree_entry entry = {.folder = folder, .name = name};
	struct nd_routed_link link;
	struct stat status;

	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return nd_fail(err, -errno, "opening it");
	if (!S_ISLNK(status.st_mode))
		return open_idle(folder, name, access, err);
	if (!nd_routed_link_read(&entry, &link))
		return nd_reject(err, -ELOOP, "left alone, as it is no link to a routed file");
	return open_routed(&entry, &link, access, err);
}
