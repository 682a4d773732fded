/* SPDX-License-Identifier: GPL-2.0-only */
/* Searches a whole file system for links, through whichever of its mounts show it. */
#pragma once

#include "consumerd/tools/routed/links.h"

/* The one that `path` is on. Fails with -EXDEV if all that is mounted could be searched, but that
 * is only part of it, as in a container. */
int nd_file_system_search(struct nd_links *links, const char *path, struct nd_error *err);

/* Whether a stale file handle there means that its file is deleted. */
bool nd_file_system_keeps_handles(int folder);
