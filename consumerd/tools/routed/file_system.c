/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/routed/verdict.h"

#include "common/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <libmount.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static void unref_table(struct libmnt_table **table)
{
	mnt_unref_table(*table);
}

static void free_iterator(struct libmnt_iter **iterator)
{
	mnt_free_iter(*iterator);
}

/* Before Linux 5.8, the kernel does not say which mount a path is on. */
static bool leads_to(const char *path, struct libmnt_table *table, struct libmnt_fs *mount)
{
	struct statx status;

	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) < 0)
		return false;
	if (status.stx_mask & STATX_MNT_ID)
		return status.stx_mnt_id == (uint64_t)mnt_fs_get_id(mount);
	return mnt_table_find_mountpoint(table, path, MNT_ITER_BACKWARD) == mount;
}

/* The next mount of that device that no other covers. */
static struct libmnt_fs *next_mount(struct libmnt_table *table, struct libmnt_iter *iterator,
				    dev_t device)
{
	struct libmnt_fs *mount;

	while (mnt_table_next_fs(table, iterator, &mount) == 0)
		if (mnt_fs_get_devno(mount) == device &&
		    leads_to(mnt_fs_get_target(mount), table, mount))
			return mount;
	return NULL;
}

int nd_file_system_search(struct nd_links *links, const char *path, struct nd_error *err)
{
	ND_CLEANUP(unref_table)
	struct libmnt_table *table = mnt_new_table_from_file("/proc/self/mountinfo");
	ND_CLEANUP(free_iterator) struct libmnt_iter *iterator = mnt_new_iter(MNT_ITER_FORWARD);
	struct libmnt_fs *mount = NULL;
	struct nd_error failure;

	while (table && iterator && mnt_table_next_fs(table, iterator, &mount) == 0 &&
	       !leads_to(path, table, mount))
		continue;
	if (!mount) /* as in a chroot, whose own mount is not listed */
		return nd_links_search(links, "/", ND_REACH_MOUNT, err)
			       ?: nd_reject(err, -EXDEV, "the mount of %s is out of sight", path);

	const dev_t device = mnt_fs_get_devno(mount);
	mnt_reset_iter(iterator, MNT_ITER_FORWARD);
	while ((mount = next_mount(table, iterator, device)))
		if (strcmp(mnt_fs_get_root(mount) ?: "", "/") == 0)
			return nd_links_search(links, mnt_fs_get_target(mount), ND_REACH_MOUNT,
					       err);

	nd_reject(err, -EXDEV, "only part of the file system of %s is mounted here", path);
	mnt_reset_iter(iterator, MNT_ITER_FORWARD);
	while ((mount = next_mount(table, iterator, device)))
		if (nd_links_search(links, mnt_fs_get_target(mount), ND_REACH_MOUNT, &failure) <
			    0 &&
		    failure.code != -ENOTDIR)
			*err = failure;
	return err->code;
}

/* FUSE's file handles go stale when the kernel forgets a file. */
bool nd_file_system_keeps_handles(int folder)
{
	struct statfs status;

	return fstatfs(folder, &status) == 0 && status.f_type != FUSE_SUPER_MAGIC;
}
