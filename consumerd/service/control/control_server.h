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

/* What becomes of the keepers' sessions when a host stops. */
enum nd_departure {
	ND_DEPARTURE_FINISHES, /* they end, as if their keepers had died */
	ND_DEPARTURE_STOPS,    /* their files are made whole, and they wait for another engine */
	ND_DEPARTURE_HANDS_OVER,
};

/* What all clients share. */
struct nd_control_server {
	struct nd_engine *engine;
	struct nd_output *output;
	struct nd_archive *archive; /* may be NULL */
	struct nd_sender *sender;
	struct nd_collector *collector;
	struct nd_ftrace *ftrace; /* likewise */
	struct nd_flight *flight; /* likewise */
	struct nd_loop *loop;
	struct nd_attach_env env;
	struct nd_run_mark run_mark;
	pid_t only_daemon; /* the one session daemon that may attach */
	bool is_service, can_hand_over;
	const char *config_path; /* as it was given */

	_Atomic enum nd_departure departure; /* set before the clients are stopped */
	_Atomic uint64_t catch_up_timeout;   /* likewise */
	_Atomic uint64_t restarts, away;     /* as the keeper that has seen most counts them */

	/* Runs on the main thread, as often as it is asked for. */
	void (*hand_over)(struct nd_control_server *server, pid_t successor);
	void (*close_socket)(struct nd_control_server *server);

	/* Only the main thread uses these. */
	struct cds_list_head clients;
	unsigned client_count;
	unsigned resting_count; /* keepers' clients that wait for the engine to let go */
};

/* Takes `socket`. Only this user is served, and root may do all but attach. */
void nd_control_server_admit(struct nd_control_server *server, int socket);

/* Has every client leave, or come to rest, as `departure` says. */
void nd_control_server_stop_clients(struct nd_control_server *server);

/* Once the engine is frozen: tells the keepers. */
void nd_control_server_let_go(struct nd_control_server *server);

/* Any thread. */
void nd_control_server_note_restarts(struct nd_control_server *server, struct nd_restarts restarts);

/* Any thread but a drain's. The engine's status, with the archive's and the flight recorder's.
 * Deinit after a failure too. */
int nd_control_server_take_status(const struct nd_control_server *server, struct nd_status *status,
				  struct nd_error *err);

/* consumer_role.c: the engine's side of an attachment: being one session daemon's consumer, for one
 * tracer. */

/* For a keeper that has been accepted. The calling thread is the connection's control thread.
 * Returns once every file is finished. If the sessions are to wait for another engine, it posts
 * `came_to_rest` instead, and never returns. */
int nd_consumer_role_run(struct nd_control_server *server, int socket,
			 const struct nd_attach_request *request, struct nd_task *came_to_rest,
			 struct nd_error *err);

/* hand_over.c: one engine takes the place of another, which goes on draining until the new one is
 * ready. After ND_CONTROL_TAKE_OVER:
 *
 *   new engine                               old engine
 *   the version, and whether it insists ->
 *                                       <-   nd_attach_reply, then the shapes of its channels
 *   one byte, once it is ready          ->
 *                                       <-   one byte, once it has closed the control socket
 *   the end of the stream               ->   it lets go, and its keepers find the new socket */

/* Returns a socket for the next call. A service agrees only if the caller `insists`. */
int nd_take_over_ask(const char *path, bool insists, struct nd_error *err);

/* Once the caller's engine has started. The control socket is free afterwards: open it, then close
 * `socket`. */
int nd_take_over_get_ready(int socket, struct nd_error *err);

/* The old engine's side, on a client's thread. */
int nd_hand_over_answer(struct nd_control_server *server, int socket, struct nd_error *err);

/* For ND_CONTROL_RESTART: runs this program's file again, to take over. Answers with a struct
 * nd_error, whose code is 0 once the new engine has the control socket. */
int nd_hand_over_start_successor(struct nd_control_server *server, int socket,
				 struct nd_error *err);
