/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream that was never closed leaves a mark (formats/sidecar/mark.h). After the repair, an
 * ending replaces the mark and records that the stream was cut. */
#pragma once

#include "common/tree.h"
#include "consumerd/tools/recover/repair/repair_ctx.h"

/* Does nothing unless the entry is a mark. */
int nd_mark_read(struct nd_crashed_folder *folder, const struct nd_tree_entry *entry,
		 struct nd_error *err);

/* Call before changing a crashed stream's files. An existing mark stays until nd_marks_replace. */
int nd_mark_as_cut(const struct nd_repair_ctx *ctx, const struct nd_worked_stream *stream,
		   struct nd_error *err);

/* Turns all the folder's marks into endings. */
int nd_marks_replace(const struct nd_repair_ctx *ctx, struct nd_error *err);
