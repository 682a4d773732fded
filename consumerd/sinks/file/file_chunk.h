/* SPDX-License-Identifier: GPL-2.0-only */
/* A trace chunk on this machine, whose stream files go to the plan's disks. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/engine/trace_chunk.h"

/* Takes `request->directory`, on failure too. */
int nd_file_chunk_new(struct nd_engine *engine, const struct nd_chunk_request *request,
		      struct nd_trace_chunk **chunk, struct nd_error *err);
