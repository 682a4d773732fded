/* SPDX-License-Identifier: GPL-2.0-only */
/* Temporary folders that do not outlive their process, however it ends.
 *
 * A small shell, the cleaner, deletes the folder once the process and its forks are gone. If the
 * cleaner is killed too, the next process to make a folder in the same place deletes the old one.
 * It recognizes an abandoned folder by its mark: a hidden file that names the folder's inode, and
 * that the owner keeps locked while it lives.
 *
 * Threads: any. Both calls block. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

#define ND_TEMPORARY_TEMPLATE "numadrain-XXXXXX"
#define ND_TEMPORARY_MARK ".numadrain-temporary"

/* Starts as zeros. */
struct nd_temporary {
	char *path; /* NULL while there is no folder */
	int folder;
	int mark, lifeline;
	pid_t cleaner;
};

/* $TMPDIR, or else `usual`. */
const char *nd_temporary_place(const char *usual);

/* Makes a folder of mode 0700 in `place`. It holds only ND_TEMPORARY_MARK. */
int nd_temporary_make(struct nd_temporary *temporary, const char *place, struct nd_error *err);

/* Deletes it with all that it holds, and warns if it cannot. Safe to repeat, in a fork too. */
void nd_temporary_remove(struct nd_temporary *temporary);
