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
	int command_socket, metadata_socket;
	struct nd_output *output; /* for local outputs */
	nd_remote_opener *open_relay;
};

struct nd_connection {
	struct nd_connection_setup setup;
	struct nd_watch commands;
	struct nd_channels channels;
	struct nd_chunks chunks;
	struct nd_relayd_peers relayd_peers;
	struct nd_requester *requester; /* outlasts `channels.requester`, for the stall workers */
	struct nd_exits exits;
	bool introduced;
	uint8_t daemon_uuid[ND_UUID_SIZE];

	bool closing;
	struct nd_timer grace;
};

/* Takes both sockets. Deinit after a failure too. */
int nd_connection_init(struct nd_connection *connection, const struct nd_connection_setup *setup,
		       struct nd_error *err);

/* Takes no more commands from a session daemon that may still be there, and finishes the files.
 * When the daemon goes first, the connection closes by itself. Safe to repeat. */
void nd_connection_leave(struct nd_connection *connection);

/* True once it is closed and every file is finished. */
bool nd_connection_has_ended(struct nd_connection *connection);

void nd_connection_deinit(struct nd_connection *connection);
