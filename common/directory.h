/* SPDX-License-Identifier: GPL-2.0-only */
/* Paths below a directory that somebody else may write to. No call here follows a symbolic link or
 * "..", so none can be led out of the directory. Those that open return a descriptor. */
#pragma once

#include "common/error.h"

#include <limits.h>
#include <sys/types.h>

struct nd_path_text {
	char text[PATH_MAX];
};

/* Through /proc: the open file, or if `name` is not empty, that entry of the open directory. */
struct nd_path_text nd_fd_path(int fd, const char *name);

/* Where the directory is at this moment; empty if that is not known. */
struct nd_path_text nd_directory_path(int directory);

/* `path` may be empty. */
int nd_directory_open(int top, const char *path, struct nd_error *err);

/* The same, making the missing folders with exactly `mode`. */
int nd_directory_make(int top, const char *path, mode_t mode, struct nd_error *err);

/* For a path that the user gave, whose links are followed: as `mkdir -p`. Returns 1 if the last
 * folder is new. */
int nd_directory_make_all(const char *path, struct nd_error *err);

/* A new, empty file with exactly `mode`, open, in place of whatever had that name. */
int nd_directory_replace_file(int directory, const char *name, mode_t mode, struct nd_error *err);
