/* SPDX-License-Identifier: GPL-2.0-only */
/* A folder's metadata file, in packets as a consumer writes it or in plain text as it lies beside
 * rings, and its repair. */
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

/* Fails, and says why, if it tells of a trace that must be left alone. */
int nd_metadata_check_kind(const struct nd_metadata *metadata, struct nd_error *err);

/* The text of the folder's rings or of another chunk if that goes further, or else its own. */
const struct nd_bytes *nd_metadata_fullest_text(const struct nd_metadata *own,
						const struct nd_crashed_folder *folder);

/* Makes the file whole, with `text`, which begins with the text that it has. */
int nd_metadata_repair(const struct nd_repair_ctx *ctx, const struct nd_metadata *own,
		       const struct nd_bytes *text, struct nd_error *err);
