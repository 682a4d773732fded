/* SPDX-License-Identifier: GPL-2.0-only */
/* A local chunk that joins the archive's queue when it is finished, unless it was erased. It
 * counts as finished only then, so a rotation that has completed survives a kill. */
#pragma once

#include "consumerd/archive/archive.h"
#include "consumerd/engine/trace_chunk.h"

/* `files` makes the chunk itself. Takes `request->directory`, on failure too. */
int nd_archived_chunk_new(struct nd_archive *archive, struct nd_output *files,
			  const struct nd_chunk_request *request, struct nd_trace_chunk **chunk,
			  struct nd_error *err);
