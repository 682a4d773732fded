/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeping the dated folders of an output, here called chunks, within a size. It blocks. */
#pragma once

#include <stdint.h>

/* The disk space that the chunks take. */
uint64_t nd_quota_measure(int output);

/* Deletes the oldest finished chunks, with their routed files, until all take no more than `limit`
 * of their disks. The one named `open` stays, even if the clock has been set back. */
void nd_quota_enforce(int output, const char *path, uint64_t limit, const char *open);
