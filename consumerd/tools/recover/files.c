/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/files.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/list.h"
#include "common/units.h"
#include "consumerd/sinks/file/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* A folder is locked while it is repaired, so one temporary name is enough. */
#define TEMPORARY ".recovering"

#define MAX_WHOLE_FILE ND_GIB
#define BLOCK_SIZE (64 * 1024)

void nd_bytes_deinit(struct nd_bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct nd_bytes){0};
}

static size_t capacity_for(size_t size)
{
	return (size_t)2 << (63 - __builtin_clzll(size | 1));
}

void nd_bytes_append(struct nd_bytes *bytes, const void *more, size_t size)
{
	if (size == 0)
		return;
	bytes->data = nd_allocated(realloc(bytes->data, capacity_for(bytes->size + size)));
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

int nd_flush(int fd, struct nd_error *err)
{
	return fsync(fd) < 0 ? nd_fail(err, -errno, "flushing it") : 0;
}

/* Reads the next block before `limit` that is not all zeros, and moves `*at` to it. Returns its
 * size, or 0 if there is none. */
static int read_used_block(int fd, uint64_t *at, uint64_t limit, char block[BLOCK_SIZE],
			   struct nd_error *err)
{
	for (; *at < limit; *at += BLOCK_SIZE) {
		off_t data = lseek(fd, (off_t)*at, SEEK_DATA);

		if (data < 0 ? errno == ENXIO : (uint64_t)data >= limit)
			break;
		if (data >= 0)
			*at = (uint64_t)data;

		size_t size = MIN(BLOCK_SIZE, limit - *at);
		if (nd_file_read_at(fd, block, size, *at, err) < 0)
			return err->code;
		if (!nd_is_all_zeros(block, size))
			return (int)size;
	}
	return 0;
}

int nd_find_end_of_data(int fd, uint64_t *end, uint64_t limit, struct nd_error *err)
{
	char block[BLOCK_SIZE];
	int size;

	for (uint64_t at = *end; (size = read_used_block(fd, &at, limit, block, err)) > 0;
	     at += size)
		for (*end = at + size; !block[*end - at - 1];)
			--*end;
	return size;
}

int nd_copy_sparsely(int from, uint64_t offset, uint64_t size, int to, struct nd_error *err)
{
	char block[BLOCK_SIZE];
	int r;

	if (ftruncate(to, (off_t)size) < 0)
		return nd_fail(err, -errno, "setting its size");
	for (uint64_t at = offset; (r = read_used_block(from, &at, offset + size, block, err)) > 0;
	     at += r)
		if (nd_write_at(to, block, r, at - offset, err) < 0)
			return err->code;
	return r;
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

int nd_put_file(int folder, const char *name, mode_t mode, nd_file_filler *fill,
		const void *context, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int fd = nd_directory_replace_file(folder, TEMPORARY, mode, err);
	int r = fd < 0 ? fd : fill(fd, context, err) ?: nd_flush(fd, err);

	if (r == 0 && (renameat(folder, TEMPORARY, folder, name) < 0 || fsync(folder) < 0))
		r = nd_fail(err, -errno, "putting it in place");
	if (r == 0)
		return 0;
	unlinkat(folder, TEMPORARY, 0);
	return nd_wrap(err, "writing %s", name);
}

static int fill_with_bytes(int fd, const void *context, struct nd_error *err)
{
	const struct nd_bytes *bytes = context;

	return nd_write_at(fd, bytes->data, bytes->size, 0, err);
}

int nd_replace_whole_file(int folder, const char *name, const struct nd_bytes *bytes,
			  struct nd_error *err)
{
	struct stat old;
	bool exists = fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);

	return nd_put_file(folder, name, exists ? old.st_mode & ACCESSPERMS : ND_TRACE_FILE_MODE,
			   fill_with_bytes, bytes, err);
}
