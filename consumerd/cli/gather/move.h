/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts a routed file in the place of its link. At every moment, and after a crash, that name gives
 * the whole file. Between file systems the steps are:
 *
 *   1. Copy the file to .NAME.gathering, and flush it.
 *   2. Make .NAME.gathered, a second link, so that a later run can find the original.
 *   3. Rename the copy to NAME, and flush the folder.
 *   4. Delete the original, then .NAME.gathered.
 *
 * Trace readers skip names that start with a dot. */
#pragma once

#include "consumerd/sinks/file/routed.h"

#include <stdint.h>

/* `entry` is a link that nd_routed_link_read has read into `link`. Returns 1 and sets `bytes` if a
 * file has moved, or 0 if the link was left over from an interrupted move, which is now settled. */
int nd_move_home(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
		 uint64_t *bytes, struct nd_error *err);

/* Opens a file that nobody is writing, in the trace's folder or wherever it is routed to. */
int nd_move_open(const struct nd_tree_entry *entry, struct nd_error *err);
