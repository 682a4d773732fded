/* SPDX-License-Identifier: GPL-2.0-only */
/* Serves each client of the control socket on a thread of its own. For an attached drop-in that is
 * the control thread of its session daemon, so one daemon's snapshot never delays another's
 * commands.
 *
 * Threads: the main thread makes these calls. */
#pragma once

#include "consumerd/archive/archive.h"
#include "consumerd/engine/engine.h"
#include "consumerd/engine/trace_chunk.h"
#include "consumerd/service/control/attachment.h"
#include "consumerd/service/flight/flight.h"
#include "consumerd/service/run_mark.h"

enum {
	ND_ANY_DAEMON = 0,
	ND_NO_DAEMON = -1,
};

/* What all clients share. */
struct nd_control_server {
	struct nd_engine *engine;
	struct nd_output *output;
	struct nd_archive *archive; /* may be NULL */
	struct nd_ftrace *ftrace;   /* likewise */
	struct nd_flight *flight;   /* likewise */
	struct nd_loop *loop;
	struct nd_attach_env env;
	struct nd_run_mark run_mark;
	pid_t only_daemon; /* the one session daemon that may attach */

	/* Only the main thread uses these. */
	struct cds_list_head clients;
	unsigned client_count;
};

/* Takes `socket`. Only this user is served, and root may do all but attach. */
void nd_control_server_admit(struct nd_control_server *server, int socket);

/* Has every client finish its files and leave. */
void nd_control_server_stop_clients(struct nd_control_server *server);

/* Any thread but a drain's. The engine's status, with the archive's and the flight recorder's.
 * Deinit after a failure too. */
int nd_control_server_take_status(const struct nd_control_server *server, struct nd_status *status,
				  struct nd_error *err);

/* consumer_role.c: the engine's side of an attachment: being one session daemon's consumer, for one
 * tracer. */

/* Accepts the request, and returns once every file is finished. The calling thread is the
 * connection's control thread. The end of `socket`'s stream makes it finish early. */
int nd_consumer_role_run(struct nd_engine *engine, struct nd_output *output, int socket,
			 const struct nd_attach_request *request, struct nd_error *err);
