/* SPDX-License-Identifier: GPL-2.0-only */
/* A routed folder's record of the trace that it belongs to. layout.h has the format. */
#pragma once

#include "common/error.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* What tells a folder from its copies, and survives a rename. */
struct nd_folder_id {
	uint64_t file_system, inode, owner;
	int handle_type;
	unsigned handle_size; /* 0 on a file system that has no file handles */
	unsigned char handle[MAX_HANDLE_SZ];
};

struct nd_origin {
	char path[PATH_MAX];
	struct timespec written;
	bool has_id; /* version 1 has none */
	struct nd_folder_id id;
};

/* Does nothing if the origin file exists. Without that file, routed files are never moved or
 * pruned. */
void nd_origin_write(int routed_folder, int trace_folder, mode_t mode);

int nd_origin_read(int routed_folder, struct nd_origin *origin, struct nd_error *err);

/* Whether `folder` is the trace's own <domain> folder, wherever it is now. For version 1, whether
 * it is old enough to be. */
bool nd_origin_is(const struct nd_origin *origin, int folder);

/* Opens that folder by its handle, which needs root. `neighbour` is any folder on its file system.
 * -ESTALE if it has been deleted. */
int nd_origin_open(const struct nd_origin *origin, int neighbour);

/* When the file or link was created. False if its file system does not say. */
bool nd_birth_time(int folder, const char *name, struct timespec *time);

static inline bool nd_is_before(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}
