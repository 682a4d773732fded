/* SPDX-License-Identifier: GPL-2.0-only */
/* The folder that the ftrace source records into (docs/ftrace.md): what an earlier run left in it,
 * a folder for each chunk, and the quota.
 *
 * Threads: the main thread opens it; then only the ftrace source's thread uses it. */
#pragma once

#include "config/ftrace.h"
#include "consumerd/engine/placement/plan.h"
#include "consumerd/service/dated_folder.h"
#include "consumerd/sources/ftrace/record/store.h"

struct nd_ftrace_output {
	struct nd_ftrace_store store;
	const struct nd_plan *plan;
	const struct nd_ftrace_settings *settings;
	struct nd_output *chunks;
	int top;
	unsigned chunk_count;
	char open_chunk[ND_CHUNK_NAME_SIZE]; /* the name of the last one's folder */
};

/* Close it after a failure too. */
int nd_ftrace_output_open(struct nd_ftrace_output *output, const struct nd_plan *plan,
			  const struct nd_ftrace_settings *settings, struct nd_output *chunks,
			  struct nd_error *err);

/* Accepts all zero. */
void nd_ftrace_output_close(struct nd_ftrace_output *output);
