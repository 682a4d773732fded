/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/dated_folder.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "consumerd/sinks/file/home.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>

#define DIGITS "[0-9][0-9]"

int nd_output_folder_claim(const char *path, struct nd_error *err)
{
	if (nd_directory_make_all(path, err) < 0)
		return err->code;

	ND_CLEANUP(nd_closep) int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (top < 0 || eaccess(path, W_OK | X_OK) < 0)
		return nd_fail(err, -errno, "opening %s", path);
	if (flock(top, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return nd_reject(err, -EBUSY, "another numadrain is at work in %s", path);
	return nd_take_fd(&top);
}

int nd_dated_folder_make(int top, const char *prefix, time_t time, unsigned number,
			 char name[ND_CHUNK_NAME_SIZE], struct nd_error *err)
{
	struct tm utc = {0};
	char date[24];

	gmtime_r(&time, &utc);
	strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", &utc);
	do
		snprintf(name, ND_CHUNK_NAME_SIZE, "%s%s-%u", prefix, date, number++);
	while (faccessat(top, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
	return nd_directory_make(top, name, ND_TRACE_FOLDER_MODE, err);
}

bool nd_is_chunk_name(const char *name)
{
	return fnmatch(DIGITS DIGITS DIGITS DIGITS "T" DIGITS DIGITS DIGITS "Z-+([0-9])", name,
		       FNM_EXTMATCH) == 0;
}
