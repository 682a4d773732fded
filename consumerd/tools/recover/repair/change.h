/* SPDX-License-Identifier: GPL-2.0-only */
/* Every change to the files of an LTTng trace goes through these functions. Each sets aside what it
 * replaces, and does nothing in a dry run. `folder` is ctx->fd or its index folder. */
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

/* Frees the blocks of a tail of zeros after `end`, and those preallocated beyond the file's size,
 * so that a full disk has space for the repairs. No byte changes. Failures are ignored. */
void nd_change_free_blocks(const struct nd_repair_ctx *ctx, const struct nd_repair_file *file,
			   uint64_t end);

/* A stream file that is being changed in place. */
struct nd_edit {
	const struct nd_repair_ctx *ctx;
	const struct nd_repair_file *file;
	int fd; /* -1 in a dry run */
};

/* Deinitialize the edit even after a failure. */
int nd_edit_init(struct nd_edit *edit, const struct nd_repair_ctx *ctx,
		 const struct nd_repair_file *file, struct nd_error *err);
void nd_edit_deinit(struct nd_edit *edit);

/* Copies this range to .set-aside, as far as it is within the file. The file does not change. */
int nd_edit_keep(const struct nd_edit *edit, uint64_t offset, uint64_t size, struct nd_error *err);

int nd_edit_write(const struct nd_edit *edit, const void *bytes, size_t size, uint64_t offset,
		  struct nd_error *err);
int nd_edit_flush(const struct nd_edit *edit, struct nd_error *err);

/* Gives the file this size, and flushes it. */
int nd_edit_finish(const struct nd_edit *edit, uint64_t size, struct nd_error *err);

/* aside.c: the undo log. Whatever a repair removes or overwrites is flushed to the folder's
 * .set-aside before the change is made. Each step is a file, "NUMBER,KIND,BYTE,NAME";
 * docs/recover.md has the script that undoes them, from the last to the first. */

#define ND_ASIDE_FOLDER ".set-aside"

/* These save the size, or a range of bytes, of the open stream file `name`. */
int nd_aside_size(const struct nd_repair_ctx *ctx, const char *name, uint64_t size,
		  struct nd_error *err);
int nd_aside_bytes(const struct nd_repair_ctx *ctx, const char *name, int fd, uint64_t offset,
		   uint64_t size, struct nd_error *err);

/* Saves a whole file, a link, or the fact that the name does not exist. `folder` is ctx->fd or its
 * index folder. */
int nd_aside_entry(const struct nd_repair_ctx *ctx, int folder, const char *name,
		   struct nd_error *err);
