/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides whether a routed folder's trace is gone. */
#pragma once

#include "common/directory.h"
#include "consumerd/tools/routed/links.h"
#include "consumerd/tools/routed/survey.h"

/* Returns 1 if it is gone and 0 if not, or fails, saying where it could not look. The folder must
 * have an origin. `links` must have been empty when the survey ended: only later searches see every
 * link to what it found. */
int nd_trace_is_gone(const struct nd_routed_folder *folder, struct nd_links *links,
		     struct nd_error *err);

/* The session's name, or else that of its output folder. */
struct nd_path_text nd_session_name_of(const struct nd_routed_folder *folder);

/* file_system.c: searches a whole file system for links, through any of its mounts. */

/* Searches the file system of `path`. Fails with -EXDEV if all that is mounted could be searched,
 * but that is only part of it, as in a container. */
int nd_file_system_search(struct nd_links *links, const char *path, struct nd_error *err);

/* Whether a stale file handle there means that its file is deleted. */
bool nd_file_system_keeps_handles(int folder);
