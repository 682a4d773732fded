/* SPDX-License-Identifier: GPL-2.0-only */
/* The marks that streams leave when they are never closed (formats/sidecar/mark.h), and the
 * endings that keep the evidence of the cut once they are repaired. */
#pragma once

#include "common/tree.h"
#include "consumerd/tools/recover/repair/repair_ctx.h"

/* Does nothing unless the entry is a mark. */
int nd_mark_read(struct nd_crashed_folder *folder, const struct nd_tree_entry *entry,
		 struct nd_error *err);

/* Before a crashed stream's files are changed. If it has a mark, that stays for now. */
int nd_mark_as_cut(const struct nd_repair_ctx *ctx, const struct nd_worked_stream *stream,
		   struct nd_error *err);

/* Turns all the folder's marks into endings. */
int nd_marks_replace(const struct nd_repair_ctx *ctx, struct nd_error *err);
