/* SPDX-License-Identifier: GPL-2.0-only */
/* A folder's stream files, scanned and sorted into streams. */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

typedef ND_LIST(struct nd_worked_stream) nd_worked_streams;

/* There is one for each mark and ring too. A file that cannot be used is a fault of the recovery.
 */
int nd_streams_gather(const struct nd_repair_ctx *ctx, nd_worked_streams *streams,
		      struct nd_error *err);
void nd_streams_deinit(nd_worked_streams *streams);

void nd_worked_file_init(struct nd_worked_file *file, const struct nd_repair_ctx *ctx,
			 const char *name);
bool nd_stream_has_file(const struct nd_worked_stream *stream, const char *name);
void nd_stream_sort_files(struct nd_worked_stream *stream);
