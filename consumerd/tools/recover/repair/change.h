/* SPDX-License-Identifier: GPL-2.0-only */
/* Every change to the files of an LTTng trace goes through these. Each sets aside what it replaces,
 * and does nothing in a dry run. `folder` is the repair context's, or its index folder. */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

int nd_change_replace(const struct nd_repair_ctx *ctx, int folder, const char *name,
		      const struct nd_bytes *bytes, struct nd_error *err);

/* A missing file is no failure. */
int nd_change_remove(const struct nd_repair_ctx *ctx, int folder, const char *name,
		     struct nd_error *err);

/* Gives the stream an ending that says it was cut, in place of its mark or an older ending. */
int nd_change_ending(const struct nd_repair_ctx *ctx, const char *stream, uint64_t last_time,
		     struct nd_error *err);

/* Gives back the blocks of a tail of zeros after `end`, and those allocated beyond the file's size.
 * No byte changes, and a full disk gets room for the repairs. Does what it can. */
void nd_change_release_room(const struct nd_repair_ctx *ctx, const struct nd_worked_file *file,
			    uint64_t end);

/* A stream file that is being changed in place. */
struct nd_edit {
	const struct nd_repair_ctx *ctx;
	const struct nd_worked_file *file;
	int fd; /* -1 in a dry run */
};

/* Deinitialize it in any case. */
int nd_edit_init(struct nd_edit *edit, const struct nd_repair_ctx *ctx,
		 const struct nd_worked_file *file, struct nd_error *err);
void nd_edit_deinit(struct nd_edit *edit);

/* Sets aside what the file has of these bytes. They stay in it too. */
int nd_edit_keep(const struct nd_edit *edit, uint64_t offset, uint64_t size, struct nd_error *err);

int nd_edit_write(const struct nd_edit *edit, const void *bytes, size_t size, uint64_t offset,
		  struct nd_error *err);
int nd_edit_flush(const struct nd_edit *edit, struct nd_error *err);

/* Gives the file this size, and flushes it. */
int nd_edit_finish(const struct nd_edit *edit, uint64_t size, struct nd_error *err);
