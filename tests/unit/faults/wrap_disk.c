/* SPDX-License-Identifier: GPL-2.0-only */
/* Files and folders. */
#include "common/units.h"
#include "consumerd/engine/loop/disk_queue.h"
#include "tests/unit/faults/disk.h"
#include "tests/unit/faults/holdings.h"
#include "tests/unit/faults/wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Too little for a file without a size limit to be allocated ahead, which would take long. */
#define FREE_SPACE (64 * ND_MIB)

static atomic_bool is_stalled, refused_a_cut;
static const char *_Atomic broken_folder;

void disk_stall(bool stalled)
{
	is_stalled = stalled;
}

void disk_break(const char *folder)
{
	broken_folder = folder;
}

bool disk_refused_a_cut(void)
{
	return atomic_exchange(&refused_a_cut, false);
}

static bool is_broken(int fd)
{
	const char *folder = broken_folder;
	char link[32], path[PATH_MAX] = "";

	if (!folder)
		return false;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlinkat(AT_FDCWD, link, path, sizeof(path)) < 0 ||
	    strncmp(path, folder, strlen(folder)) != 0)
		return false;
	errno = EIO;
	return true;
}

/* How much of a write succeeds, or -1. */
static ssize_t judge_write(const char *operation, int fd, size_t size)
{
	enum verdict verdict =
		is_broken(fd) ? VERDICT_FAIL : injector_judge(operation, FAMILY_WRITE, DISK_ERROR);

	if (verdict == VERDICT_FAIL)
		return -1;
	return (ssize_t)(verdict == VERDICT_END_SHORT ? (size + 1) / 2 : size);
}

WRAP(ssize_t, pwrite64, (int fd, const void *bytes, size_t size, off_t offset))
{
	ssize_t part = judge_write("pwrite", fd, size);

	return part < 0 ? -1 : REAL(pwrite64)(fd, bytes, (size_t)part, offset);
}

WRAP(ssize_t, pwritev64, (int fd, const struct iovec *parts, int count, off_t offset))
{
	ssize_t part = judge_write("pwritev", fd, parts->iov_len);

	if (part == (ssize_t)parts->iov_len)
		return REAL(pwritev64)(fd, parts, count, offset);
	return part < 0 ? -1 : REAL(pwrite64)(fd, parts->iov_base, (size_t)part, offset);
}

WRAP(ssize_t, sendfile64, (int to, int from, off_t *offset, size_t size))
{
	ssize_t part = judge_write("sendfile", to, size);

	return part < 0 ? -1 : REAL(sendfile64)(to, from, offset, (size_t)part);
}

WRAP(int, fallocate64, (int fd, int mode, off_t offset, off_t size))
{
	return FAILS(fallocate, FAMILY_OTHER, ENOSPC) ? -1
						      : REAL(fallocate64)(fd, mode, offset, size);
}

/* io_uring's completions pass through here. The kernel has made the write, so what is to have
 * failed is wiped. */
WRAP(void, nd_disk_queue_write_ended, (struct nd_write * write))
{
	ssize_t whole = write->result, part = judge_write("io_uring's write", write->fd, whole);
	ssize_t kept = MAX(part, 0);

	write->result = part < 0 ? -errno : part;
	if (kept < whole)
		REAL(fallocate64)
	(write->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)write->offset + kept,
	 whole - kept);
	REAL(nd_disk_queue_write_ended)(write);
}

WRAP(int, ftruncate64, (int fd, off_t size))
{
	if (!is_broken(fd) && !FAILS(ftruncate, FAMILY_OTHER, DISK_ERROR))
		return REAL(ftruncate64)(fd, size);
	refused_a_cut = true;
	return -1;
}

/* The last argument of a call that may lack it. */
#define OPTIONAL(type, previous, is_given)                              \
	({                                                              \
		va_list arguments;                                      \
		va_start(arguments, previous);                          \
		type value_ = (is_given) ? va_arg(arguments, type) : 0; \
		va_end(arguments);                                      \
		value_;                                                 \
	})

WRAP(int, openat64, (int folder, const char *name, int flags, ...))
{
	mode_t mode = OPTIONAL(mode_t, flags, flags & O_CREAT);

	while (is_stalled)
		usleep(50);
	return FAILS(openat, FAMILY_OTHER, EMFILE) ? -1 : REAL(openat64)(folder, name, flags, mode);
}

WRAP(int, open64, (const char *path, int flags, ...))
{
	mode_t mode = OPTIONAL(mode_t, flags, flags & O_CREAT);

	return FAILS(open, FAMILY_OTHER, EMFILE) ? -1 : REAL(open64)(path, flags, mode);
}

WRAP(int, fcntl64, (int fd, int command, ...))
{
	int value = OPTIONAL(int, command, command == F_SETFL || command == F_DUPFD_CLOEXEC);

	if (FAILS(fcntl, FAMILY_OTHER, command == F_SETFL ? EINVAL : EMFILE))
		return -1;
	return REAL(fcntl64)(fd, command, command == F_SETFL ? value & ~O_DIRECT : value);
}

WRAP(int, fstatfs64, (int fd, struct statfs *system))
{
	if (FAILS(fstatfs, FAMILY_OTHER, DISK_ERROR) || REAL(fstatfs64)(fd, system) < 0)
		return -1;
	system->f_type = EXT4_SUPER_MAGIC;
	system->f_bavail = FREE_SPACE / system->f_bsize;
	return 0;
}

WRAP(int, fstat64, (int fd, struct stat *status))
{
	return FAILS(fstat, FAMILY_OTHER, DISK_ERROR) ? -1 : REAL(fstat64)(fd, status);
}

/* Only a file has writes whose failure can show this late. It is closed all the same. */
WRAP(int, close, (int fd))
{
	struct stat status;

	if (REAL(fstat64)(fd, &status) < 0) {
		holdings_add_bad_close();
		return -1;
	}
	REAL(close)(fd);
	return S_ISREG(status.st_mode) && FAILS(close, FAMILY_OTHER, DISK_ERROR) ? -1 : 0;
}

WRAP_CALL(int, mkdir, DISK_ERROR, (const char *path, mode_t mode), (path, mode))
WRAP_CALL(int, mkdirat, DISK_ERROR, (int folder, const char *name, mode_t mode),
	  (folder, name, mode))
WRAP_CALL(int, symlinkat, DISK_ERROR, (const char *target, int folder, const char *name),
	  (target, folder, name))
WRAP_CALL(int, unlinkat, DISK_ERROR, (int folder, const char *name, int flags),
	  (folder, name, flags))
WRAP_CALL(ssize_t, readlink, ENOMEM, (const char *path, char *target, size_t size),
	  (path, target, size))
WRAP_CALL(int, fsync, DISK_ERROR, (int fd), (fd))
WRAP_CALL(int, sync_file_range, DISK_ERROR, (int fd, off_t offset, off_t size, unsigned flags),
	  (fd, offset, size, flags))
