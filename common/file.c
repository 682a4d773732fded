/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/file.h"

#include <errno.h>
#include <unistd.h>

int nd_file_append(int fd, uint64_t *end, const void *bytes, size_t size, const char *what,
		   struct nd_error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t written =
			pwrite(fd, (const char *)bytes + done, size - done, (off_t)(*end + done));

		if (written < 0)
			return nd_fail(err, -errno, "writing its %s", what);
		done += (size_t)written;
	}
	*end += size;
	return 0;
}

int nd_file_copy_attributes(int copy, const struct stat *status)
{
	/* A user cannot give a file to a group of which they are no member. */
	if (fchown(copy, status->st_uid, status->st_gid) < 0 &&
	    fchown(copy, status->st_uid, -1) < 0)
		return -1;
	if (fchmod(copy, status->st_mode & ACCESSPERMS) < 0)
		return -1;
	return futimens(copy, (struct timespec[]){status->st_atim, status->st_mtim});
}
