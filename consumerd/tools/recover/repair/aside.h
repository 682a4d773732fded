/* SPDX-License-Identifier: GPL-2.0-only */
/* The undo log. Whatever a repair removes or overwrites is flushed to the folder's .set-aside
 * before the change is made. Each step is a file, "NUMBER,KIND,BYTE,NAME"; docs/recover.md has the
 * script that undoes them, from the last to the first. */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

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
