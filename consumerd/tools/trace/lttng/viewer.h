/* SPDX-License-Identifier: GPL-2.0-only */
/* The client's side of lttng-relayd's protocol for live viewers. Each call waits for its reply.
 * After a failure, only close it. */
#pragma once

#include "common/error.h"
#include "common/list.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct nd_viewer {
	int socket;
	ND_LIST(uint64_t) sessions; /* those that may get more streams; each domain has one */
};

struct nd_viewer_stream {
	uint64_t id, trace;
	bool is_metadata;
	bool is_of_process; /* its buffers are those of one program */
	char name[NAME_MAX + 1];
};

typedef ND_LIST(struct nd_viewer_stream) nd_viewer_streams;

struct nd_viewer_index {
	enum {
		ND_VIEWER_PACKET,
		ND_VIEWER_NOT_YET,
		ND_VIEWER_BEACON, /* no later packet has an event before `end` */
		ND_VIEWER_CLOSED,
		ND_VIEWER_FAILED,
	} kind;
	uint64_t offset, size;
	uint64_t end; /* in cycles */
	bool has_new_metadata;
};

/* `url` is net://RELAY[:PORT]/host/HOST/SESSION. Adds the streams that the session has, which are
 * then read from their next packet. Close it after a failure too. */
int nd_viewer_attach(struct nd_viewer *viewer, const char *url, nd_viewer_streams *streams,
		     struct nd_error *err);
void nd_viewer_close(struct nd_viewer *viewer);

/* Adds those that have appeared since, which are read from their start. */
int nd_viewer_get_new_streams(struct nd_viewer *viewer, nd_viewer_streams *streams,
			      struct nd_error *err);

int nd_viewer_get_index(struct nd_viewer *viewer, uint64_t stream, struct nd_viewer_index *index,
			struct nd_error *err);

/* These two write to `fd` at `*end`, and move that. They return 0 if the stream has been closed,
 * and else 1. */
int nd_viewer_get_packet(struct nd_viewer *viewer, uint64_t stream,
			 const struct nd_viewer_index *index, int fd, uint64_t *end,
			 struct nd_error *err);
int nd_viewer_get_metadata(struct nd_viewer *viewer, uint64_t stream, int fd, uint64_t *end,
			   struct nd_error *err);
