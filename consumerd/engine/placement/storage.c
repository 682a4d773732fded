/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/placement/storage.h"

#include "common/cleanup.h"
#include "consumerd/engine/placement/sysfs.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum {
	/* Real stacks are lower. A loop device's backing path can lead back to the device. */
	MAX_LAYERS = 12,
	UUID_TEXT_SIZE = 37
};

struct walk {
	struct nd_storage *storage;
	const char *root;
	unsigned layers;
};

static void visit_path(struct walk walk, const char *path);
static void visit_block(struct walk walk, const char *link);

/* Frees `links`. Returns whether there were any. */
static bool visit_blocks(struct walk walk, glob_t links)
{
	bool any = links.gl_pathc > 0;

	for (size_t i = 0; i < links.gl_pathc; i++)
		visit_block(walk, links.gl_pathv[i]);
	globfree(&links);
	return any;
}

/* With native multipath, namespace nvme0n1 is a virtual device beside links to its controllers,
 * each of which holds a hidden nvme0cXn1. */
static bool visit_nvme_paths(struct walk walk, const char *folder)
{
	unsigned subsystem, namespace;
	char more;

	return sscanf(basename(folder), "nvme%un%u%c", &subsystem, &namespace, &more) == 2 &&
	       visit_blocks(walk,
			    nd_sysfs_find("%s/../nvme*/nvme%uc*n%u", folder, subsystem, namespace));
}

static bool visit_loop_file(struct walk walk, const char *folder)
{
	ND_CLEANUP(nd_freep) char *path = nd_sysfs_read("%s/loop/backing_file", folder);

	if (!path)
		return false;
	/* The file may have been deleted since, but its folder tells the same. */
	if (access(path, F_OK) < 0 && strchr(path, '/'))
		strrchr(path, '/')[1] = '\0';
	visit_path(walk, path);
	return true;
}

static void visit_block(struct walk walk, const char *link)
{
	ND_CLEANUP(nd_freep) char *folder = nd_sysfs_resolve(link);
	struct nd_storage *storage = walk.storage;

	if (!folder || ++walk.layers > MAX_LAYERS)
		return;
	if (!*storage->device)
		snprintf(storage->device, sizeof(storage->device), "%s", basename(folder));

	ND_CLEANUP(nd_freep) char *partition = nd_sysfs_read("%s/partition", folder);
	if (partition)
		*strrchr(folder, '/') = '\0';
	if (!visit_blocks(walk, nd_sysfs_find("%s/slaves/*", folder)) &&
	    !visit_nvme_paths(walk, folder) && !visit_loop_file(walk, folder))
		nd_sysfs_add_device_node(&walk.storage->nodes, folder);
}

static void visit_device(struct walk walk, dev_t device)
{
	visit_blocks(walk, nd_sysfs_find("%s/sys/dev/block/%u:%u", walk.root, major(device),
					 minor(device)));
}

static void visit_btrfs(struct walk walk, const char *uuid)
{
	visit_blocks(walk, nd_sysfs_find("%s/sys/fs/btrfs/%s/devices/*", walk.root, uuid));
}

static bool read_btrfs_uuid(const char *path, char uuid[UUID_TEXT_SIZE])
{
	struct btrfs_ioctl_fs_info_args info = {0};
	struct statfs system;

	if (statfs(path, &system) < 0 || (unsigned)system.f_type != BTRFS_SUPER_MAGIC)
		return false;

	ND_CLEANUP(nd_closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || ioctl(fd, BTRFS_IOC_FS_INFO, &info) < 0)
		return false;
	for (unsigned i = 0; i < BTRFS_FSID_SIZE; i++)
		uuid += sprintf(uuid, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
				info.fsid[i]);
	return true;
}

static void visit_path(struct walk walk, const char *path)
{
	char uuid[UUID_TEXT_SIZE];
	struct stat status;

	if (stat(path, &status) < 0)
		return;
	/* A loop device can be backed by another device. On btrfs, st_dev names none. */
	if (S_ISBLK(status.st_mode))
		visit_device(walk, status.st_rdev);
	else if (read_btrfs_uuid(path, uuid))
		visit_btrfs(walk, uuid);
	else
		visit_device(walk, status.st_dev);
}

void nd_storage_add_path(struct nd_storage *storage, const char *root, const char *path)
{
	visit_path((struct walk){.storage = storage, .root = root}, path);
}

void nd_storage_add_device(struct nd_storage *storage, const char *root, dev_t device)
{
	visit_device((struct walk){.storage = storage, .root = root}, device);
}

void nd_storage_add_btrfs(struct nd_storage *storage, const char *root, const char *uuid)
{
	visit_btrfs((struct walk){.storage = storage, .root = root}, uuid);
}

bool nd_storage_needs_stable_bytes(int fd)
{
	struct statfs system;
	struct stat file;

	if (fstatfs(fd, &system) < 0 || fstat(fd, &file) < 0 || system.f_type == BTRFS_SUPER_MAGIC)
		return true;

	nd_sysfs_take_shortage();

	/* A partition has its disk's queue. */
	for (int depth = 0; depth < 2; depth++) {
		char device[64];

		snprintf(device, sizeof(device), "/sys/dev/block/%u:%u%s", major(file.st_dev),
			 minor(file.st_dev), depth ? "/.." : "");
		ND_CLEANUP(nd_freep) char *stable = nd_sysfs_read("%s/queue/stable_writes", device);
		ND_CLEANUP(nd_freep) char *raid = nd_sysfs_read("%s/md/level", device);
		if (nd_sysfs_take_shortage() < 0)
			return true;
		if (stable)
			return *stable == '1' ||
			       (raid && strcmp(raid, "raid0") != 0 && strcmp(raid, "linear") != 0);
	}
	return false;
}
