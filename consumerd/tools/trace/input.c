/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/input.h"

#include "common/cleanup.h"
#include "common/list.h"
#include "consumerd/formats/dat/names.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void explain_absence(const char *path, int code, struct nd_error *err)
{
	char target[PATH_MAX];
	ssize_t length = readlink(path, target, sizeof(target));

	if (code == -ENOENT && length > 0)
		nd_reject(err, code, "the link to %.*s dangles; is its disk mounted?", (int)length,
			  target);
	else
		nd_fail(err, code, "opening it");
}

FILE *nd_input_open(const char *path, uint64_t *size, struct nd_error *err)
{
	struct stat status;

	if (stat(path, &status) < 0) {
		explain_absence(path, -errno, err);
		return NULL;
	}
	if (!S_ISREG(status.st_mode)) {
		nd_reject(err, -EINVAL, "it is not a regular file");
		return NULL;
	}
	if (size)
		*size = status.st_size;

	FILE *file = fopen(path, "re");
	if (!file)
		nd_fail(err, -errno, "opening it");
	return file;
}

char *nd_path_join(const char *folder, const char *name)
{
	const char *separator = *folder && folder[strlen(folder) - 1] == '/' ? "" : "/";
	char *path;

	return nd_allocated(asprintf(&path, "%s%s%s", folder, separator, name) < 0 ? NULL : path);
}

bool nd_is_unfinished_recording(const char *folder)
{
	ND_CLEANUP(nd_freep) char *path = nd_path_join(folder, ND_DAT_DESCRIPTION);

	return strcmp(basename(folder), ND_DAT_WORK_FOLDER) == 0 && access(path, F_OK) == 0;
}
