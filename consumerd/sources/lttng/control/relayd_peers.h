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
	struct nd_state *state;
	nd_remote_opener *open;
	struct cds_list_head all; /* until their sockets are closed */
};

struct nd_relayd_peer_slot {
	uint64_t id, session;
	unsigned major, minor;
	uint64_t opened_by; /* the command with its data socket; until then, the keeper has the
			       other */
	bool is_released;
};

struct nd_relayd_peer {
	struct nd_relayd_peer_slot *slot;
	uint64_t id, session;
	struct nd_remote_session *remote; /* NULL until both sockets have come, and once released */

	struct cds_list_head link;
	int control_socket; /* while it waits for the other */
	struct nd_task finished;
};

/* For ADD_RELAYD_SOCKET. Takes `socket`, on failure too. */
int nd_relayd_peers_add_socket(struct nd_relayd_peers *peers, const struct nd_command *command,
			       int socket, struct nd_error *err);

/* Those of the last engine. The caller releases any whose slot says so, once its chunks are made.
 */
int nd_relayd_peers_adopt(struct nd_relayd_peers *peers, struct nd_error *err);

/* NULL unless it can be sent to. */
struct nd_relayd_peer *nd_relayd_peers_find(struct nd_relayd_peers *peers, uint64_t id);

/* See nd_remote_session_ops. Accepts a session that has no relay. */
void nd_relayd_peers_set_stop_pending(struct nd_relayd_peers *peers, uint64_t session,
				      bool stop_pending);

/* Streams that use it go on until they end. May free it. */
void nd_relayd_peer_release(struct nd_relayd_peer *peer);
void nd_relayd_peers_release_all(struct nd_relayd_peers *peers);
