/* SPDX-License-Identifier: GPL-2.0-only */
/* Which nodes the hardware under a file is attached to. `root` goes in front of "/sys". */
#pragma once

#include "common/cpuset.h"

#include <sys/types.h>

struct nd_storage {
	char device[32];	/* the topmost block device, as "dm-0"; "" if there is none */
	struct nd_cpuset nodes; /* several under RAID or multipath; empty if unknown */
};

/* Each of these adds to `storage`, which starts as all zero. */
void nd_storage_add_path(struct nd_storage *storage, const char *root, const char *path);
void nd_storage_add_device(struct nd_storage *storage, const char *root, dev_t device);
void nd_storage_add_btrfs(struct nd_storage *storage, const char *root, const char *uuid);

/* True if the file's bytes are checksummed or mirrored on their way out, so that changing them
 * under a write could do harm that writing them again does not undo. */
bool nd_storage_needs_stable_bytes(int fd);
