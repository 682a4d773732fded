/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <limits.h>

enum {
	ND_REMOTE_PATH_MAX = 4 * PATH_MAX
};

/* `name` below `to`, with %XX for the bytes that would not survive as an argument of rclone. The
 * caller frees it; NULL without memory. */
char *nd_remote_path(const char *to, const char *name);
