/* SPDX-License-Identifier: GPL-2.0-only */
/* The sink for one stream in one chunk. It queues packets, and the nd_relayd_stream, which outlasts
 * it, sends them. */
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
	struct nd_task abandon_task;
};

int nd_relayd_sink_new(struct nd_relayd_chunk *chunk, const struct nd_sink_request *request,
		       struct nd_sink **sink, struct nd_error *err);

/* Reports the sink as closed to the engine, and frees it. */
void nd_relayd_sink_finish(struct nd_relayd_sink *sink, bool whole);
