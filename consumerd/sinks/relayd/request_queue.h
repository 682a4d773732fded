/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts a session's requests in an order that lttng-relayd accepts.
 *
 * lttng-relayd has one current chunk, where it puts new streams, and forgets a closed chunk that
 * has none. A stream only enters a chunk once its older packets are written, which can be long
 * after the session daemon has moved on. So a chunk stays current until all its streams have
 * entered.
 *
 * Threads: the control connection's, unless a call says otherwise. */
#pragma once

#include "consumerd/sinks/relayd/control.h"

/* What the ordering needs to know of a chunk. */
struct nd_relayd_chunk_state {
	atomic_uint expected; /* streams that have yet to enter; any thread adds to it */
	bool created;
};

enum nd_relayd_role {
	ND_RELAYD_ANY_TIME,
	ND_RELAYD_CREATES,
	ND_RELAYD_CLOSES,
	ND_RELAYD_ENTERS,
	ND_RELAYD_FOLLOWS_CREATION,
};

struct nd_relayd_item {
	struct nd_relayd_request request;
	enum nd_relayd_role role;
	struct nd_relayd_chunk_state *state; /* of the chunk that `role` refers to */

	struct nd_relayd_queue *queue;
	struct nd_task submit_task;
};

struct nd_relayd_queue {
	struct nd_relayd_control *control;
	struct nd_relayd_chunk_state *current;
	struct cds_list_head waiting;
};

/* Any thread. The item is the queue's until its request is done. */
void nd_relayd_queue_submit(struct nd_relayd_queue *queue, struct nd_relayd_item *item,
			    enum nd_relayd_role role, struct nd_relayd_chunk_state *state);

/* After a stream is no longer expected, or the connection has closed. */
void nd_relayd_queue_review(struct nd_relayd_queue *queue);
