/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/region.h"

#include "common/cleanup.h"
#include "consumerd/dat/names.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

struct nd_shared_name nd_region_file_name(const char *stream)
{
	struct nd_shared_name name;

	snprintf(name.text, sizeof(name.text), ND_DAT_SHARED_FILE "%s", strchr(stream, '-') ?: "");
	return name;
}

int nd_region_link_file(int directory, const char *name, mode_t mode, struct nd_error *err)
{
	const struct nd_shared_name shared = nd_region_file_name(name);
	ND_CLEANUP(nd_closep)
	int fd = openat(directory, shared.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, mode);

	if (fd < 0)
		return nd_fail(err, -errno, "creating %s", name);
	fchmod(fd, mode); /* whatever the umask */
	unlinkat(directory, name, 0);
	if (linkat(directory, shared.text, directory, name, 0) < 0)
		return nd_fail(err, -errno, "making %s a hard link", name);
	return nd_take_fd(&fd);
}

/* A direct write that extends a file would hold up those of every other CPU. */
static int extend(const struct nd_region *region, int fd)
{
	const off_t end = (off_t)(region->offset + region->size);
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -1;
	if (status.st_size == 0 && region->head_size > 0)
		fallocate(fd, 0, 0, (off_t)region->head_size);
	if (nd_region_cut(region, fd, 0) < 0)
		return -1;
	return status.st_size < end ? ftruncate(fd, end) : 0;
}

int nd_region_prepare(const struct nd_region *region, int fd, struct nd_error *err)
{
	int r = flock(fd, LOCK_EX) < 0 || extend(region, fd) < 0 ? -errno : 0;

	flock(fd, LOCK_UN);
	return r < 0 ? nd_fail(err, r, "making room for it in a sparse file") : 0;
}

int nd_region_cut(const struct nd_region *region, int fd, uint64_t size)
{
	if (region->size == 0)
		return ftruncate(fd, (off_t)size);
	if (size >= region->size ||
	    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      (off_t)(region->offset + size), (off_t)(region->size - size)) == 0)
		return 0;
	return errno == EOPNOTSUPP ? 0 : -1; /* what is left is written over, with the same bytes */
}
