/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

/* Opens a regular file, refusing a symbolic link. Returns a descriptor. `size` may be NULL. */
int nd_file_open_regular(int folder, const char *name, int access, uint64_t *size,
			 struct nd_error *err);

/* A symbolic link exists, even if it dangles. */
bool nd_file_exists(int folder, const char *name);

/* All `size` bytes; -ENODATA if the file ends first. */
int nd_file_read_at(int fd, void *bytes, size_t size, uint64_t offset, struct nd_error *err);

/* Writes all of `bytes` at offset `*end` and advances `*end`. A failure leaves it unchanged. */
int nd_file_append(int fd, uint64_t *end, const void *bytes, size_t size, const char *what,
		   struct nd_error *err);

/* Closes a stream from open_memstream(text). False if memory ran out, which fclose may not tell.
 * The caller frees `*text` either way. */
bool nd_file_close_text(FILE *out, char *const *text);

/* Fails with EEXIST where renameat would replace a file or a folder that holds one. NFS, CephFS and
 * older ZFS have no RENAME_NOREPLACE. Returns -1 and sets errno, or 0. */
int nd_file_rename_new(int from_folder, const char *from, int to_folder, const char *to);

/* Gives `copy` the owner, permissions and times in `status`. Returns -1 and sets errno, or 0. */
int nd_file_copy_attributes(int copy, const struct stat *status);

/* Raises the limit on open files to `wanted`, or as far as the hard limit allows. */
void nd_allow_open_files(uint64_t wanted);
