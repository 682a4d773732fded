/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream file's index. */
#pragma once

#include "consumerd/formats/ctf/index.h"
#include "consumerd/tools/recover/repair/repair_ctx.h"

typedef ND_LIST(struct nd_index_entry) nd_index_entries;

/* Returns false, and no entries, if the index is missing or in an unknown format. The caller frees
 * the items either way. */
bool nd_index_read(const struct nd_repair_ctx *ctx, const char *name, nd_index_entries *entries);

struct nd_index_entry nd_index_entry_of(const struct nd_repair_ctx *ctx,
					const struct nd_found_packet *packet);

/* Does nothing if the index is right, or if the file has not crashed and has any index. */
int nd_index_rebuild(const struct nd_repair_ctx *ctx, const struct nd_worked_file *file,
		     struct nd_error *err);

int nd_index_remove(const struct nd_repair_ctx *ctx, const char *name, struct nd_error *err);
