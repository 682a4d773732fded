/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream whose bytes lie in its own stretch of a file that others share: the CPUs of an ftrace
 * chunk, with one file on each disk. Each stream's name is a hard link to that file, so it is
 * routed, moved and reopened like any other. The calls block. */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <sys/types.h>

struct nd_region {
	uint64_t offset, size; /* both 0 for a stream that has a file to itself */
	uint64_t head_size;
};

struct nd_shared_name {
	char text[32];
};

/* Streams that have moved as often share a file. One that returns to a disk has a new region. */
struct nd_shared_name nd_region_file_name(const char *stream);

/* As nd_directory_replace_file, but `name` leads to the folder's shared file. */
int nd_region_link_file(int directory, const char *name, mode_t mode, struct nd_error *err);

/* Makes it empty, and the file long enough for it. */
int nd_region_prepare(const struct nd_region *region, int fd, struct nd_error *err);

/* As ftruncate, for either kind of stream. */
int nd_region_cut(const struct nd_region *region, int fd, uint64_t size);
