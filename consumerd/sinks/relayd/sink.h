/* SPDX-License-Identifier: GPL-2.0-only */
/* One stream's stay in one chunk. Its stream does the work. */
#pragma once

#include "consumerd/sinks/relayd/chunk.h"

struct nd_relayd_sink {
	struct nd_sink sink;
	struct nd_relayd_stream *stream;
	struct nd_relayd_chunk *chunk;
	bool owns_stream;

	struct cds_list_head link;
	struct cds_list_head packets; /* not yet sent whole */
	bool entered, closing;
	struct nd_task abandonment;
};

int nd_relayd_sink_new(struct nd_relayd_chunk *chunk, const struct nd_sink_request *request,
		       struct nd_sink **sink, struct nd_error *err);

/* Tells its stream that it has closed, and frees it. */
void nd_relayd_sink_finish(struct nd_relayd_sink *sink, bool whole);
