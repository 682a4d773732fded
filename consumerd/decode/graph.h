/* SPDX-License-Identifier: GPL-2.0-only */
/* A libbabeltrace2 graph of one CTF source, whose ports are read one by one, as the merge asks.
 * With the library's own muxer, one damaged stream would end all of them. */
#pragma once

#include "common/error.h"

#include <babeltrace2/babeltrace.h>

struct nd_graph;

/* Fails, with the reason, if this build's library cannot decode CTF 2. */
int nd_graph_check_ctf_2(struct nd_error *err);

/* Its source is src.ctf.fs on the folders of one trace. */
struct nd_graph *nd_graph_open_folders(char *const *folders, size_t count, struct nd_error *err);

/* The same through flt.lttng-utils.debug-info, which needs all streams in order, on one port. */
struct nd_graph *nd_graph_open_with_functions(char *const *folders, size_t count,
					      struct nd_error *err);

void nd_graph_free(struct nd_graph *graph);

size_t nd_graph_port_count(const struct nd_graph *graph);

/* The port of a trace's stream, or -ENOENT. */
int nd_graph_find_port(const struct nd_graph *graph, uint64_t stream_class, uint64_t instance);

/* Returns 1, or 0 at the port's end. The message lasts until
 * the next call for that port. A port that is never read is never decoded. */
int nd_graph_next(struct nd_graph *graph, int port, const bt_message **message,
		  struct nd_error *err);
