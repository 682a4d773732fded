/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the whole packets of a stream file, on both sides of any hole. */
#pragma once

#include "common/tree.h"
#include "consumerd/tools/recover/repair/repair_ctx.h"

/* Returns 1 and the first header of LTTng's layout that begins before `limit`, or 0. */
int nd_scan_first_header(int fd, uint64_t limit, struct nd_packet_header *header,
			 struct nd_error *err);

/* Fills in the file's size and both its lists, and sets `crashed` if it finds damage. Fails for a
 * file that is no stream of this trace, or cannot be repaired. */
int nd_scan_file(const struct nd_repair_ctx *ctx, struct nd_repair_file *file, int fd,
		 struct nd_error *err);

/* stream_file.c: opening a stream file, which may be a link to a routed one. */

/* Whether readers take the entry for a stream. */
bool nd_is_stream_entry(const struct nd_tree_entry *entry);

/* Returns a descriptor. Fails with -EBUSY while a process has the file open for writing, -ENOENT if
 * a link's disk is there without the file, and -ENOMEDIUM if the disk is not. */
int nd_stream_file_open(int folder, const char *name, int access, struct nd_error *err);
