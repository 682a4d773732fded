/* SPDX-License-Identifier: GPL-2.0-only */
/* What the LTTng source needs of sinks/relayd besides chunks and sinks. It is here because sources
 * and sinks do not include each other. */
#pragma once

#include "consumerd/engine/trace_chunk.h"

/* lttng-relayd keeps one id for a stream across rotations, so this outlasts each chunk's sink. The
 * source holds it. */
struct nd_remote_stream {
	const struct nd_remote_stream_ops *ops;
};

/* The first two are for live streams, on their drain thread. */
struct nd_remote_stream_ops {
	/* Viewers may see the stream's first `count` packets, as their metadata is stored. */
	void (*describe)(struct nd_remote_stream *remote, uint64_t count);

	/* No packet after those that were queued has an event before `time`. */
	void (*promise_quiet)(struct nd_remote_stream *remote, uint64_t time,
			      uint64_t stream_class);

	/* Drain thread. For an engine that is about to let go, once the stream's sink has settled:
	 * leaves the next engine what it needs. False if it is not at rest yet. */
	bool (*save)(struct nd_remote_stream *remote);

	/* Any thread, once every sink has closed or been abandoned. */
	void (*release)(struct nd_remote_stream *remote);
};

/* One session on lttng-relayd, to which its session daemon has connected.
 *
 * Threads: the one of `home`, which is also the home of its chunks. */
struct nd_remote_session {
	const struct nd_remote_session_ops *ops;
};

/* What an earlier engine has told lttng-relayd of a chunk. */
enum nd_chunk_past {
	ND_CHUNK_IS_NEW,
	ND_CHUNK_WAS_CREATED,
	ND_CHUNK_WAS_CLOSED,
};

struct nd_remote_session_ops {
	int (*make_chunk)(struct nd_remote_session *remote, const struct nd_chunk_facts *chunk,
			  enum nd_chunk_past past, struct nd_trace_chunk **trace_chunk,
			  struct nd_error *err);

	/* Its chunks then store nothing more, and still finish. */
	bool (*has_failed)(struct nd_remote_session *remote);

	/* While somebody waits for the session to stop or end, a long silence is a failure. */
	void (*set_stop_pending)(struct nd_remote_session *remote, bool stop_pending);

	/* Once its streams are saved: gives the keeper its sockets. False if it is not at rest. A
	 * session that an engine did not save has failed. */
	bool (*save)(struct nd_remote_session *remote);

	/* Posts `finished` once its chunks and remote streams are gone and its sockets are
	 * closed. */
	void (*release)(struct nd_remote_session *remote, struct nd_task *finished);
};

struct nd_remote_request {
	struct nd_engine *engine;
	struct nd_loop *home;
	uint64_t session;
	struct nd_slot_parent kept;
	int control, data;     /* connected sockets; -1 to go on with an earlier engine's */
	unsigned major, minor; /* the protocol's version */
};

/* Takes both sockets, on failure too. */
typedef int nd_remote_opener(const struct nd_remote_request *request,
			     struct nd_remote_session **remote, struct nd_error *err);
