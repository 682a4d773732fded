/* SPDX-License-Identifier: GPL-2.0-only */
/* One conversation between a session daemon and whichever engine there is.
 *
 * The relay does not understand it. It remembers what the daemon has said since the engine's last
 * REPLY, and how much the engine has answered. A new engine is told all that again, and the part
 * of its answer that the daemon already has is dropped. */
#pragma once

#include "common/socket.h"

#include <poll.h>
#include <stdint.h>
#include <urcu/list.h>

struct nd_relay {
	int daemon, engine; /* -1 while closed */
	bool daemon_is_gone, engine_is_deaf;

	struct cds_list_head told, untold; /* the daemon's bytes, by whether this engine has them */
	size_t told_of_first;		   /* of the first that is untold */
	uint64_t answered;		   /* bytes that the daemon has had */
	uint64_t to_drop;
};

/* Takes `daemon`, which may be -1. */
void nd_relay_init(struct nd_relay *relay, int daemon);
void nd_relay_deinit(struct nd_relay *relay);

/* True in the middle of an exchange. */
bool nd_relay_is_unfinished(const struct nd_relay *relay);

/* Returns the socket for a new engine. */
int nd_relay_connect(struct nd_relay *relay, struct nd_error *err);
void nd_relay_disconnect(struct nd_relay *relay);

/* What to wait for, and acting on the result. */
void nd_relay_watch(const struct nd_relay *relay, struct pollfd watched[2]);
void nd_relay_move(struct nd_relay *relay, const struct pollfd watched[2]);

/* The engine begins an exchange with these bytes, or ends one. */
void nd_relay_request(struct nd_relay *relay, const void *bytes, size_t size);
void nd_relay_reply(struct nd_relay *relay, const void *bytes, size_t size);
