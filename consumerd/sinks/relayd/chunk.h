/* SPDX-License-Identifier: GPL-2.0-only */
/* A trace chunk on lttng-relayd.
 *
 * Threads: the session's opener makes it, and any thread may call the rest.
 * Lifetime: counted references. It is finished once it is closed and its streams have left. */
#pragma once

#include "consumerd/sinks/relayd/session.h"

#include <semaphore.h>

/* A request whose reply the opener's thread waits for, briefly. */
struct nd_relayd_chunk_step {
	struct nd_relayd_item item;
	struct nd_relayd_chunk *chunk;
	sem_t ended;
	atomic_bool succeeded;
};

struct nd_relayd_chunk {
	struct nd_trace_chunk base;
	struct nd_relayd_session *session;
	uint64_t id;
	const char *domain;
	bool was_closed; /* by an earlier engine */
	atomic_uint references;
	struct nd_relayd_chunk_state state;

	struct nd_relayd_chunk_step creation, closure;
	char location[PATH_MAX];
	struct nd_task free_task;
	struct nd_task *finished;
};

int nd_relayd_chunk_new(struct nd_relayd_session *session, const struct nd_chunk_facts *facts,
			enum nd_chunk_past past, struct nd_trace_chunk **chunk,
			struct nd_error *err);

struct nd_relayd_chunk *nd_relayd_chunk_ref(struct nd_relayd_chunk *chunk);
void nd_relayd_chunk_unref(struct nd_relayd_chunk *chunk); /* accepts NULL */
