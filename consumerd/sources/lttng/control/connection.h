/* SPDX-License-Identifier: GPL-2.0-only */
/* One session daemon's use of the engine as its consumer, for one tracer. All LTTng state hangs off
 * this, none off the process.
 *
 * Threads: control, which is the thread of `loop`. */
#pragma once

#include "consumerd/engine/remote.h"
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/control/relayd_peers.h"
#include "consumerd/sources/lttng/stall/exits.h"

struct nd_connection_setup {
	struct nd_engine *engine;
	struct nd_loop *loop;
	enum nd_lttng_domain domain;
	struct nd_state *state;
	struct nd_keeper_begin begin;
	int command_socket, metadata_socket; /* through the keeper */
	int daemon_socket;		     /* the session daemon's own, to see it hang up */
	struct nd_output *output;	     /* for local outputs */
	nd_remote_opener *open_relay;
	const char *wait_page;
};

/* Each `_by` is the number of a command, so that the same command can be carried out again. */
struct nd_connection_slot {
	uint64_t introduced_by, monitored_by;
	uint8_t daemon_uuid[ND_UUID_SIZE];
	uint64_t requested_key; /* of the channel whose metadata was last asked for */
};

struct nd_connection {
	struct nd_connection_setup setup;
	struct nd_watch commands;
	struct nd_channels channels;
	struct nd_chunks chunks;
	struct nd_relayd_peers relayd_peers;
	struct nd_requester *requester; /* outlasts `channels.requester`, for the stall workers */
	struct nd_exits exits;
	struct nd_connection_slot *slot;

	bool closing;
	struct nd_timer grace;
};

/* Takes the sockets. Deinit after a failure too. */
int nd_connection_init(struct nd_connection *connection, const struct nd_connection_setup *setup,
		       struct nd_error *err);

/* Takes no more commands from a session daemon that may still be there, and finishes the files.
 * When the daemon goes first, the connection closes by itself. Safe to repeat. */
void nd_connection_leave(struct nd_connection *connection);

/* True once it is closed and every file is finished. */
bool nd_connection_has_ended(struct nd_connection *connection);

void nd_connection_deinit(struct nd_connection *connection);

/* adoption.c */

/* Goes on with all that the last engine had. After a failure the process must end. */
int nd_connection_adopt(struct nd_connection *connection, struct nd_error *err);

/* rest.c */

/* Runs the loop until the next engine can take over without a loss. With `stores_all`, also until
 * the files are whole and have every event so far, but gives the sinks only `timeout` for their
 * backlog. The loop must not run afterwards. False if the connection has closed instead. */
bool nd_connection_come_to_rest(struct nd_connection *connection, bool stores_all,
				uint64_t timeout);
