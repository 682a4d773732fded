/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/scratch.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <obstack.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

static char root[PATH_MAX];
static struct obstack texts;

static int enter(const char *parent)
{
	obstack_init(&texts);

	char *name = scratch_format("%s/numadrain-unit-XXXXXX", parent);
	return mkdtemp(name) && realpath(name, root) ? chdir(root) : -1;
}

int scratch_enter(void **state)
{
	return enter("/tmp");
}

int scratch_enter_in_memory(void **state)
{
	return enter(access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

int scratch_remove(const char *path)
{
	return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

int scratch_leave(void **state)
{
	obstack_free(&texts, NULL);
	return chdir("/") == 0 ? scratch_remove(root) : -1;
}

const char *scratch_root(void)
{
	return root;
}

char *scratch_format(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	obstack_vprintf(&texts, format, args);
	va_end(args);
	obstack_1grow(&texts, '\0');
	return obstack_finish(&texts);
}

static void make_parents(const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		const char *parent = scratch_format("%.*s", (int)(slash - path), path);

		assert_true(mkdir(parent, 0755) == 0 || errno == EEXIST);
	}
}

void scratch_folder(const char *path)
{
	make_parents(scratch_format("%s/", path));
}

void scratch_write(const char *path, const char *text)
{
	make_parents(path);

	FILE *file = fopen(path, "w");
	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

void scratch_link(const char *path, const char *target)
{
	make_parents(path);
	assert_int_equal(symlink(scratch_format("%s/%s", root, target), path), 0);
}
