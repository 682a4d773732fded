/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <sys/stat.h>

/* Writes all of `bytes` at `*end` and moves that on, or fails and leaves it. */
int nd_file_append(int fd, uint64_t *end, const void *bytes, size_t size, const char *what,
		   struct nd_error *err);

/* Gives `copy` the owner, permissions and times in `status`. Returns -1 and sets errno, or 0. */
int nd_file_copy_attributes(int copy, const struct stat *status);
