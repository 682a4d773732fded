/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/file.h"

#include "common/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>

int nd_file_open_regular(int folder, const char *name, int access, uint64_t *size,
			 struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int fd = openat(folder, name, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return nd_fail(err, -errno, "opening %s", name);
	if (!S_ISREG(status.st_mode))
		return nd_reject(err, -EINVAL, "%s is not a regular file", name);
	if (size)
		*size = (uint64_t)status.st_size;
	return nd_take_fd(&fd);
}

bool nd_file_exists(int folder, const char *name)
{
	return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int nd_file_read_at(int fd, void *bytes, size_t size, uint64_t offset, struct nd_error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

		if (got < 0)
			return nd_fail(err, -errno, "reading it");
		if (got == 0)
			return nd_reject(err, -ENODATA, "it is cut short");
		done += (size_t)got;
	}
	return 0;
}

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

int nd_file_rename_new(int from_folder, const char *from, int to_folder, const char *to)
{
	struct stat status;

	if (renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EINVAL && errno != ENOSYS)
		return -1;

	/* Two callers can race past this check. The later rename then replaces a directory only if
	 * it is empty. */
	if (fstatat(to_folder, to, &status, AT_SYMLINK_NOFOLLOW) == 0)
		errno = EEXIST;
	else if (errno == ENOENT && renameat(from_folder, from, to_folder, to) == 0)
		return 0;
	if (errno == ENOTEMPTY)
		errno = EEXIST;
	return -1;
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

bool nd_file_close_text(FILE *out, char *const *text)
{
	bool failed = ferror(out);

	return fclose(out) == 0 && !failed && *text;
}

void nd_allow_open_files(uint64_t wanted)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, wanted);
	setrlimit(RLIMIT_NOFILE, &limit);
}
