/* SPDX-License-Identifier: GPL-2.0-only */
/* A session's control connection. Requests are sent in the order given, without waiting for the
 * replies to earlier ones.
 *
 * Threads: the one of `loop`, unless a call says otherwise. */
#pragma once

#include "consumerd/sinks/relayd/wire.h"

struct nd_relayd_session;

struct nd_relayd_request {
	struct nd_relayd_message message;
	struct nd_relayd_answer answer;
	bool succeeded;	     /* if not, the session has failed */
	struct nd_task done; /* posted to `home` */
	struct nd_loop *home;

	struct cds_list_head link;
};

struct nd_relayd_control {
	struct nd_relayd_session *session;
	struct nd_loop *loop;
	int socket; /* -1 once closed */
	struct nd_watch watch;
	struct nd_turn flush;

	struct cds_list_head unsent, unanswered;
	size_t sent; /* of the first that is unsent */
	uint8_t received[2 * PATH_MAX];
	size_t received_size;

	struct nd_timer watchdog;
	_Atomic uint64_t silent_since; /* for any thread; ND_NEVER while no reply is owed */
};

/* Any thread. Takes `socket`. */
void nd_relayd_control_init(struct nd_relayd_control *control, struct nd_relayd_session *session,
			    struct nd_loop *loop, int socket);
void nd_relayd_control_start(struct nd_relayd_control *control);

/* An empty request succeeds at once. */
void nd_relayd_control_send(struct nd_relayd_control *control, struct nd_relayd_request *request);

/* Fails the requests that it has, and any later ones. Safe to repeat. */
void nd_relayd_control_close(struct nd_relayd_control *control);
