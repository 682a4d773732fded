/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeping the chunks of an ftrace output within a size. It blocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "20261226T163000Z-7", which sorts by time. */
bool nd_is_chunk_name(const char *name);

/* Deletes the oldest finished chunks, with their routed files, until all take no more than `limit`
 * of their disks. The one named `open` stays, even if the clock has been set back. */
void nd_quota_enforce(int output, const char *path, uint64_t limit, const char *open);
