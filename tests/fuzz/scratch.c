/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/fuzz/scratch.h"

#include "common/cleanup.h"
#include "common/tree.h"
#include "tests/fuzz/target.h"

#include <fcntl.h>

static char path[] = "/dev/shm/numadrain-fuzz-XXXXXX";
static int folder = -1;

static void empty(void)
{
	struct nd_error err;

	require(nd_tree_empty(folder, path, &err) == 0);
}

static void remove_folder(void)
{
	empty();
	rmdir(path);
}

void scratch_reset(void)
{
	if (folder >= 0) {
		empty();
		return;
	}
	require(mkdtemp(path) && chdir(path) == 0);
	folder = open(".", O_RDONLY | O_DIRECTORY);
	require(folder >= 0 && atexit(remove_folder) == 0);
}

int scratch_create(const char *name, const void *bytes, size_t size)
{
	int fd = openat(folder, name, O_RDWR | O_CREAT | O_TRUNC, 0600);

	require(fd >= 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size);
	return fd;
}

void scratch_write(const char *name, const void *bytes, size_t size)
{
	close(scratch_create(name, bytes, size));
}
