/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream whose bytes lie in its own stretch of a file that others share: the CPUs of an ftrace
 * chunk, with one file on each disk. Each stream's name is a hard link to that file, so it is
 * routed, moved and reopened like any other.
 *
 * Where there are no hard links, no holes or no files that long, the stream is *alone* in a file of
 * its name (docs/ftrace-files.md). The calls block. */
#pragma once

#include "consumerd/sinks/file/routing/route.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

struct nd_region {
	uint64_t offset, size; /* both 0 for a stream that is not ftrace's */
	uint64_t head_size;
};

struct nd_shared_name {
	char text[NAME_MAX + 1];
};

/* The shared file's name. Streams share a file if they have moved the same number of times, so one
 * that returns to a disk gets a new region. */
struct nd_shared_name nd_region_file_name(const char *stream);

/* The function that creates the stream's file, whether or not it has a region. */
nd_file_creator *nd_region_creator(const struct nd_region *region);

/* Empties the region, and extends the file to hold it. Returns 1 if the file system refuses: the
 * stream must then be created alone, and prepared again. */
int nd_region_prepare(struct nd_region *region, int fd, struct nd_error *err);

/* Notes whether the stream is alone in this file. */
void nd_region_adopt(struct nd_region *region, int fd);

/* As ftruncate, for any kind of stream. */
int nd_region_cut(const struct nd_region *region, int fd, uint64_t size);
