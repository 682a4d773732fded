/* SPDX-License-Identifier: GPL-2.0-only */
/* A folder's metadata file, in packets or in plain text, and its repair. */
#pragma once

#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/recover/repair/repair_ctx.h"

struct nd_metadata {
	struct nd_bytes file;
	struct nd_ctf_metadata ctf;
	struct nd_bytes text; /* that of `ctf` */
};

/* A missing file is an empty one. Deinitialize it in any case. */
int nd_metadata_read(struct nd_metadata *metadata, int folder, struct nd_error *err);
void nd_metadata_deinit(struct nd_metadata *metadata);

/* Fails, with the reason, if the metadata describes a kind of trace that recover does not
 * support. */
int nd_metadata_check_kind(const struct nd_metadata *metadata, struct nd_error *err);

/* The metadata from the trace's rings or another chunk, if it extends `own`; otherwise `own`. */
const struct nd_bytes *nd_metadata_longest_text(const struct nd_metadata *own,
						const struct nd_crashed_folder *folder);

/* Rewrites a torn or short metadata file. Its present text must be a prefix of `text`. */
int nd_metadata_repair(const struct nd_repair_ctx *ctx, const struct nd_metadata *own,
		       const struct nd_bytes *text, struct nd_error *err);
