/* SPDX-License-Identifier: GPL-2.0-only */
/* A local folder that joins the archive's queue when it is finished, unless it was erased. It
 * counts as finished only then, so a rotation that has completed survives a kill. */
#pragma once

#include "consumerd/archive/archive.h"
#include "consumerd/engine/trace_chunk.h"

/* `files` makes the folder itself. Takes `request->directory`, on failure too. */
int nd_archived_folder_new(struct nd_archive *archive, struct nd_folder_maker *files,
			   const struct nd_folder_request *request, struct nd_folder **folder,
			   struct nd_error *err);
