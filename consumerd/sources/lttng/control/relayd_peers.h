/* SPDX-License-Identifier: GPL-2.0-only */
/* The relay daemons that one session daemon's sessions send to. A session has one at a time: each
 * snapshot brings another.
 *
 * Threads: control alone. */
#pragma once

#include "consumerd/engine/remote.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_relayd_peers {
	struct nd_engine *engine;
	struct nd_loop *loop;
	nd_remote_opener *open;
	struct cds_list_head all; /* until their sockets are closed */
};

struct nd_relayd_peer {
	uint64_t id, session;
	struct nd_remote_session *remote; /* NULL until both sockets have come, and once released */

	struct cds_list_head link;
	int control_socket; /* while it waits for the other */
	unsigned major, minor;
	struct nd_task finished;
};

/* For ADD_RELAYD_SOCKET. Takes `socket`, on failure too. */
int nd_relayd_peers_add_socket(struct nd_relayd_peers *peers, const struct nd_command *command,
			       int socket, struct nd_error *err);

/* NULL unless it can be sent to. */
struct nd_relayd_peer *nd_relayd_peers_find(struct nd_relayd_peers *peers, uint64_t id);

/* See nd_remote_session_ops. Accepts a session that has no relay. */
void nd_relayd_peers_set_stop_pending(struct nd_relayd_peers *peers, uint64_t session,
				      bool stop_pending);

/* Streams that use it go on until they end. May free it. */
void nd_relayd_peer_release(struct nd_relayd_peer *peer);
void nd_relayd_peers_release_all(struct nd_relayd_peers *peers);
