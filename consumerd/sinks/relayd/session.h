/* SPDX-License-Identifier: GPL-2.0-only */
/* One session on lttng-relayd, and its connections. The first failure is the end of it. It
 * passes to another engine only at rest, as nothing tells where in a message a socket is.
 *
 * Threads: any may call these. The control connection belongs to the drain thread of CPU 0, which
 *          has the metadata too, and each data connection to its own.
 * Lifetime: counted references, held by its opener, its chunks and its streams. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/engine/remote.h"
#include "consumerd/sinks/relayd/data.h"
#include "consumerd/sinks/relayd/request_queue.h"

#include <netdb.h>

/* A connection that this engine did not make. */
struct nd_relayd_spare {
	atomic_int socket; /* -1 once taken */
	char interface[IF_NAMESIZE];
};

struct nd_relayd_session {
	struct nd_remote_session remote;
	struct nd_engine *engine;
	struct nd_loop *home; /* its opener's */
	char host[INET6_ADDRSTRLEN + IF_NAMESIZE + 2], label[160];
	union {
		struct sockaddr any;
		struct sockaddr_storage storage;
	} address; /* for data */
	socklen_t address_size;
	bool is_local;
	uint64_t silence_timeout; /* the silence that is worth a warning */
	bool times_out;		  /* the user has asked for that silence to be a failure */

	atomic_uint references;
	atomic_int failure;		     /* an errno; 0 while it works */
	_Atomic uint64_t stop_pending_since; /* ND_NEVER while nobody waits for its end */
	atomic_bool silence_logged, loss_logged;

	struct nd_relayd_spare *spares; /* for data */
	size_t spare_count;
	struct nd_slot_parent kept;
	bool is_at_rest; /* and so saved */
	struct nd_relayd_control control;
	struct nd_relayd_queue queue;
	struct nd_task start, control_failure, teardown;
	struct nd_task *finished;

	size_t data_count, closed_count;
	struct nd_relayd_data data[]; /* by drain, then by interface */
};

struct nd_relayd_session *nd_relayd_session_ref(struct nd_relayd_session *session);
void nd_relayd_session_unref(struct nd_relayd_session *session);

/* Logs the first failure, and has every connection closed. */
void nd_relayd_session_fail(struct nd_relayd_session *session, const struct nd_error *err);

/* lttng-relayd has left a request or packet unanswered since `since`. Silence is only logged,
 * unless the user has set a timeout and somebody waits for the session's end. */
void nd_relayd_session_note_silence(struct nd_relayd_session *session, uint64_t since);

/* A data connection through that interface, which may be NULL; or -1. */
int nd_relayd_session_take_spare(struct nd_relayd_session *session, const char *interface);

/* Has the kernel end a connection whose other host has vanished. */
void nd_relayd_keep_alive(int socket);

/* The opener's thread. The connection for a stream, and the disk queue that counts for it in
 * `status`. */
int nd_relayd_session_route(struct nd_relayd_session *session,
			    const struct nd_sink_request *request, struct nd_relayd_data **data,
			    struct nd_disk_queue **disk_queue, struct nd_error *err);
