/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/region.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/regions.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define PROBE_SIZE (256 * ND_KIB)

enum {
	DISK_LOCKS = 61
};

struct nd_shared_name nd_region_file_name(const char *stream)
{
	struct nd_shared_name name;

	snprintf(name.text, sizeof(name.text), ND_DAT_SHARED_FILE "%s", strchr(stream, '-') ?: "");
	return name;
}

static bool is_alone(const struct nd_region *region)
{
	return region->offset == ND_DAT_LONE_OFFSET;
}

static int create_alone(int directory, const char *name, mode_t mode, struct nd_error *err)
{
	static const char heading[ND_DAT_LONE_OFFSET] = ND_DAT_LONE_FORMAT;
	ND_CLEANUP(nd_closep) int fd = nd_directory_replace_file(directory, name, mode, err);

	if (fd < 0 || nd_file_append(fd, &(uint64_t){0}, heading, sizeof(heading), name, err) < 0)
		return err->code;
	nd_log_warning_once("ftrace: %s cannot have a large sparse file, so each CPU has a file of "
			    "its own, and the end of a chunk copies them",
			    nd_directory_path(directory).text);
	return nd_take_fd(&fd);
}

/* As nd_directory_replace_file, but `name` is a hard link to the shared file if possible. */
static int link_shared_file(int directory, const char *name, mode_t mode, struct nd_error *err)
{
	const struct nd_shared_name shared = nd_region_file_name(name);
	ND_CLEANUP(nd_closep)
	int fd = openat(directory, shared.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, mode);

	if (fd < 0)
		return nd_fail(err, -errno, "creating %s", name);
	fchmod(fd, mode); /* whatever the umask */
	unlinkat(directory, name, 0);
	if (linkat(directory, shared.text, directory, name, 0) == 0)
		return nd_take_fd(&fd);
	if (errno == ENOSPC || errno == EDQUOT)
		return nd_fail(err, -errno, "making %s a hard link", name);
	return create_alone(directory, name, mode, err);
}

nd_file_creator *nd_region_creator(const struct nd_region *region)
{
	if (region->size == 0)
		return nd_directory_replace_file;
	return is_alone(region) ? create_alone : link_shared_file;
}

void nd_region_adopt(struct nd_region *region, int fd)
{
	if (region->size > 0 && nd_dat_is_lone_file(fd))
		region->offset = ND_DAT_LONE_OFFSET;
}

/* `fd` must be empty. Without holes, extending it would fill the disk with zeros. */
static bool can_have_holes(int fd)
{
	struct stat status;
	bool can = ftruncate(fd, PROBE_SIZE) == 0 && fstat(fd, &status) == 0 &&
		   (uint64_t)status.st_blocks * 512 < PROBE_SIZE;

	return ftruncate(fd, 0) == 0 && can;
}

/* A direct write that extends a file would hold up those of every other CPU. */
static int extend(const struct nd_region *region, int fd)
{
	const off_t end = (off_t)(region->offset + region->size);
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	if ((status.st_size == 0 && !can_have_holes(fd)) ||
	    (status.st_size < end && ftruncate(fd, end) < 0))
		return 1;
	if (status.st_size == 0 && region->head_size > 0)
		fallocate(fd, 0, 0, (off_t)region->head_size);
	return nd_region_cut(region, fd, 0) < 0 ? -errno : 0;
}

/* One CPU must not shorten what another has just extended. flock would not do: on NFS it waits for
 * the locks that announce the writers. */
int nd_region_prepare(struct nd_region *region, int fd, struct nd_error *err)
{
	static pthread_mutex_t locks[DISK_LOCKS] = {[0 ... DISK_LOCKS - 1] =
							    PTHREAD_MUTEX_INITIALIZER};
	struct stat status = {0};

	nd_region_adopt(region, fd);
	if (region->size == 0 || is_alone(region))
		return 0;
	fstat(fd, &status);
	pthread_mutex_lock(&locks[status.st_dev % DISK_LOCKS]);
	int r = extend(region, fd);
	pthread_mutex_unlock(&locks[status.st_dev % DISK_LOCKS]);
	if (r == 1)
		region->offset = ND_DAT_LONE_OFFSET;
	return r < 0 ? nd_fail(err, r, "making room for it in a sparse file") : r;
}

int nd_region_cut(const struct nd_region *region, int fd, uint64_t size)
{
	if (region->size == 0 || is_alone(region))
		return ftruncate(fd, (off_t)(region->offset + size));
	if (size >= region->size ||
	    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      (off_t)(region->offset + size), (off_t)(region->size - size)) == 0)
		return 0;
	return errno == EOPNOTSUPP ? 0 : -1; /* what is left is written over, with the same bytes */
}
