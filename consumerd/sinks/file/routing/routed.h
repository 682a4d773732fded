/* SPDX-License-Identifier: GPL-2.0-only */
/* Routed files as `gather` and `prune` see them, once they have been written. layout.h has the
 * layout. A "routed folder" is one <domain> folder of it. */
#pragma once

#include "common/tree.h"

#include <limits.h>
#include <sys/types.h>

enum nd_routed_level {
	ND_ROUTED_USER = 1,
	ND_ROUTED_DAEMON,
	ND_ROUTED_SESSION,
	ND_ROUTED_CHUNK,
	ND_ROUTED_DOMAIN,
};

/* A link's target, in parts. */
struct nd_routed_link {
	char target[PATH_MAX];
	char disk[PATH_MAX];
	char folder[256];	  /* "<uid>/.../<domain>": the same under any name of the disk */
	char in_folder[PATH_MAX]; /* the usual path, with which `target` ends */
	uid_t owner;
};

/* Whether the layout has such a name at `level` below a disk. */
bool nd_routed_name_fits(const char *name, enum nd_routed_level level);

/* Whether the entry is a symbolic link into the layout. Its target need not exist. */
bool nd_routed_link_read(const struct nd_tree_entry *entry, struct nd_routed_link *link);

/* Whether this is the link that was made for its file, in the trace's own folder, wherever that is
 * now. Only then may the file be moved or deleted: copies of the trace have the same links. */
bool nd_routed_link_owns(const struct nd_tree_entry *entry, const struct nd_routed_link *link);

/* Whether `link_folder` is the trace's own folder for that link, and not a copy of it. */
bool nd_routed_folder_owns(int link_folder, const struct nd_routed_link *link);

/* Opens the routed folder that the link leads into. Anyone can make a link to anything, so this
 * fails unless the link is root's or that folder's owner's, or that of a user to whom root has
 * given the trace's own folder. */
int nd_routed_open_folder(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
			  struct nd_error *err);

/* Opens the folder below `routed_folder` that holds the link's file. */
int nd_routed_open_parent(int routed_folder, const struct nd_routed_link *link,
			  struct nd_error *err);

/* As nd_tree_remove, and also deletes the routed file of each link that owns one. */
nd_tree_visitor nd_routed_remove;

/* Reads the path that the trace's folder had at first. */
int nd_routed_read_origin(int routed_folder, char path[PATH_MAX], struct nd_error *err);

/* Opens a regular file for reading, or fails with -EBUSY if any process has it open for writing. */
int nd_routed_open_idle(int folder, const char *name, struct nd_error *err);

/* Whether no process has the file open for writing. Where the kernel cannot tell, as on NFS, only
 * numadrain's own writers are seen. Elsewhere a new writer waits until the file is closed. */
bool nd_routed_is_still_idle(int file);

/* Deletes the routed folder if it has no stream files left, then the folders above it that this
 * empties, short of <uid>. Does what it can. */
void nd_routed_tidy(int disk, const char *folder);
