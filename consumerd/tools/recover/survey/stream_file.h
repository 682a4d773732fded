/* SPDX-License-Identifier: GPL-2.0-only */
/* Opening a stream file, which may be a link to a routed one. */
#pragma once

#include "common/tree.h"

/* Whether readers take the entry for a stream. */
bool nd_is_stream_entry(const struct nd_tree_entry *entry);

/* Returns a descriptor. Fails with -EBUSY while a process has the file open for writing, -ENOENT if
 * a link's disk is there without the file, and -ENOMEDIUM if the disk is not. */
int nd_stream_file_open(int folder, const char *name, int access, struct nd_error *err);
