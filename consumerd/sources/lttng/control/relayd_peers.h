/* SPDX-License-Identifier: GPL-2.0-only */
/* The relay daemons that one session daemon's sessions send to. A session has one at a time: each
 * snapshot brings another.
 *
 * Threads: control alone. */
#pragma once

#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_relays {
	struct nd_engine *engine;
	struct nd_loop *loop;
	nd_remote_opener *open;
	struct cds_list_head all; /* until their sockets are closed */
};

struct nd_relay {
	uint64_t id, session;
	struct nd_remote *remote; /* NULL until both sockets have come, and once released */

	struct cds_list_head link;
	int control_socket; /* while it waits for the other */
	unsigned major, minor;
	struct nd_task finished;
};

/* For ADD_RELAYD_SOCKET. Takes `socket`, on failure too. */
int nd_relays_add_socket(struct nd_relays *relays, const struct nd_command *command, int socket,
			 struct nd_error *err);

/* NULL unless it can be sent to. */
struct nd_relay *nd_relays_find(struct nd_relays *relays, uint64_t id);

/* See nd_remote_ops. Accepts a session that has no relay. */
void nd_relays_set_awaited(struct nd_relays *relays, uint64_t session, bool awaited);

/* Streams that use it go on until they end. May free it. */
void nd_relay_release(struct nd_relay *relay);
void nd_relays_release_all(struct nd_relays *relays);
