/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts a routed file in the place of its link. At every moment, and after a crash, that name gives
 * the whole file. A link that does not own its file gets a copy: step 1, and the rename of step 3.
 * To move a file between file systems, the steps are:
 *
 *   1. Copy the file to .NAME.gathering, and flush it.
 *   2. Make .NAME.gathered, a second link, so that a later run can find the original.
 *   3. Rename the copy to NAME, and flush the folder.
 *   4. Delete the original, then .NAME.gathered.
 *
 * Trace readers skip names that start with a dot. */
#pragma once

#include "consumerd/sinks/file/routing/routed.h"

#include <stdint.h>
#include <sys/stat.h>

/* Whether gathering the link would take its file from the disk. */
bool nd_move_takes_file(const struct nd_tree_entry *entry, const struct nd_routed_link *link);

/* `entry` is a link that nd_routed_link_read has read into `link`. Returns 1 and sets `bytes` if a
 * file has come, or 0 if the link was left over from an interrupted move, which is now settled. */
int nd_move_home(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
		 uint64_t *bytes, struct nd_error *err);

/* Opens a file that nobody is writing, in the trace's folder or wherever it is routed to. */
int nd_move_open(const struct nd_tree_entry *entry, struct nd_error *err);

/* Copies such a file into another folder, even if it is being written, and adds to `bytes`. */
int nd_move_copy_to(const struct nd_tree_entry *entry, int folder, uint64_t *bytes,
		    struct nd_error *err);

/* Whether only an interrupted run leaves such a name. */
bool nd_move_is_leftover(const char *name);

/* As far as the user and the file system allow. Otherwise the copy stays private to its maker. */
void nd_move_copy_attributes(int copy, struct stat status);
