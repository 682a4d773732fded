/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/recover/files.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/units.h"
#include "consumerd/report/list.h"
#include "consumerd/sinks/file/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* A folder is locked while it is repaired, so one name does for all. */
#define TEMPORARY ".recovering"

#define MAX_WHOLE_FILE ND_GIB

void nd_bytes_deinit(struct nd_bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct nd_bytes){0};
}

static size_t room_for(size_t size)
{
	return (size_t)2 << (63 - __builtin_clzll(size | 1));
}

void nd_bytes_append(struct nd_bytes *bytes, const void *more, size_t size)
{
	if (size == 0)
		return;
	bytes->data = nd_allocated(realloc(bytes->data, room_for(bytes->size + size)));
	memcpy(bytes->data + bytes->size, more, size);
	bytes->size += size;
	bytes->data[bytes->size] = '\0';
}

bool nd_bytes_start_with(const struct nd_bytes *bytes, const void *start, size_t size)
{
	return size == 0 || (bytes->size >= size && memcmp(bytes->data, start, size) == 0);
}

bool nd_is_all_zeros(const void *bytes, size_t size)
{
	const char *first = bytes;

	return size == 0 || (!*first && memcmp(first, first + 1, size - 1) == 0);
}

int nd_write_at(int fd, const void *bytes, size_t size, uint64_t offset, struct nd_error *err)
{
	return nd_file_append(fd, &offset, bytes, size, "contents", err);
}

int nd_read_whole_file(int folder, const char *name, struct nd_bytes *bytes, struct nd_error *err)
{
	uint64_t size = 0;
	ND_CLEANUP(nd_closep) int fd = nd_file_open_regular(folder, name, O_RDONLY, &size, err);

	*bytes = (struct nd_bytes){0};
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (size > MAX_WHOLE_FILE)
		return nd_fail(err, -EFBIG, "reading %s", name);
	*bytes = (struct nd_bytes){nd_allocated(calloc(1, size + 1)), size};
	return nd_file_read_at(fd, bytes->data, size, 0, err) < 0 ? nd_wrap(err, "%s", name) : 0;
}

static int fill(int fd, const struct nd_bytes *bytes, struct nd_error *err)
{
	if (nd_write_at(fd, bytes->data, bytes->size, 0, err) < 0)
		return err->code;
	return fsync(fd) < 0 ? nd_fail(err, -errno, "flushing it") : 0;
}

int nd_replace_whole_file(int folder, const char *name, const struct nd_bytes *bytes,
			  struct nd_error *err)
{
	struct stat old;
	bool exists = fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
	ND_CLEANUP(nd_closep)
	int fd = nd_directory_replace_file(
		folder, TEMPORARY, exists ? old.st_mode & ACCESSPERMS : ND_TRACE_FILE_MODE, err);
	int r = fd < 0 ? fd : fill(fd, bytes, err);

	if (r == 0 && (renameat(folder, TEMPORARY, folder, name) < 0 || fsync(folder) < 0))
		r = nd_fail(err, -errno, "putting it in place");
	if (r == 0)
		return 0;
	unlinkat(folder, TEMPORARY, 0);
	return nd_wrap(err, "replacing %s", name);
}
