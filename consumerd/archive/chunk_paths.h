/* SPDX-License-Identifier: GPL-2.0-only */
/* Where lttng-sessiond keeps a chunk's <domain> folder, below the session's output:
 *
 *   <domain>                                 until the first rotation
 *   <begin>-<id>/<domain>                    after it; briefly .tmp_old_chunk or .tmp_new_chunk
 *   archives/<begin>-<end>-<id>/<domain>     once every consumer has finished a rotated chunk
 *   <snapshot's name>/<domain>
 *
 * Nothing here touches a disk. */
#pragma once

#include "common/directory.h"
#include "consumerd/archive/entry.h"

#define ND_ARCHIVES "archives"

struct nd_path_text nd_path_parent(const char *path);

/* Whether `name` is that of the entry's chunk, with or without its end. */
bool nd_chunk_is_named(const struct nd_archive_entry *entry, const char *name);

/* The output folder of the entry's session. */
struct nd_path_text nd_chunk_output(const struct nd_archive_entry *entry);

/* Whether a <domain> folder is in "archives". */
bool nd_chunk_is_in_archives(const char *folder);
