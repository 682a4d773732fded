/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/placement/sysfs.h"

#include "common/cleanup.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_PATH(path, format)                            \
	do {                                                 \
		va_list args;                                \
		va_start(args, format);                      \
		vsnprintf(path, sizeof(path), format, args); \
		va_end(args);                                \
	} while (0)

static _Thread_local int shortage;

static void note_failure(int error)
{
	if (error == ENOMEM || error == EMFILE || error == ENFILE)
		shortage = -error;
}

int nd_sysfs_take_shortage(void)
{
	int code = shortage;

	shortage = 0;
	return code;
}

static char *read_text(const char *path)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	FILE *file = fopen(path, "re");
	size_t capacity = 0;

	if (!file) {
		note_failure(errno);
		return NULL;
	}
	ssize_t length = getdelim(&text, &capacity, '\0', file);
	if (length < 0 && !feof(file))
		note_failure(errno);
	fclose(file);
	if (length <= 0)
		return NULL;
	if (text[length - 1] == '\n')
		text[length - 1] = '\0';
	return ND_TAKE(text);
}

char *nd_sysfs_read(const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return read_text(path);
}

struct nd_cpuset nd_sysfs_read_set(const char *format, ...)
{
	struct nd_cpuset set;
	struct nd_error ignored;
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	ND_CLEANUP(nd_freep) char *text = read_text(path);
	/* Some kernels print an unset nohz_full as "(null)". */
	return text && nd_cpuset_parse(text, &set, &ignored) == 0 ? set : (struct nd_cpuset){0};
}

static int note_unread_folder(const char *path, int error)
{
	note_failure(error);
	return 0;
}

glob_t nd_sysfs_find(const char *format, ...)
{
	char pattern[PATH_MAX];
	glob_t found = {0};

	FORMAT_PATH(pattern, format);
	if (glob(pattern, GLOB_NOSORT, note_unread_folder, &found) == GLOB_NOSPACE)
		note_failure(ENOMEM);
	return found;
}

char *nd_sysfs_resolve(const char *link)
{
	char *path = realpath(link, NULL);

	if (!path)
		note_failure(errno);
	return path;
}

/* The node is a property of the controller or of a bus above it. */
void nd_sysfs_add_device_node(struct nd_cpuset *nodes, char *folder)
{
	for (; *folder; *strrchr(folder, '/') = '\0') {
		ND_CLEANUP(nd_freep) char *node = nd_sysfs_read("%s/numa_node", folder);

		if (node && atoi(node) >= 0) {
			nd_cpuset_add(nodes, (unsigned)atoi(node));
			return;
		}
	}
}
