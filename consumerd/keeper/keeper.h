/* SPDX-License-Identifier: GPL-2.0-only */
/* A keeper holds what must outlive an engine: descriptors, and a session daemon's conversations.
 * It never touches a ring or a trace's disk. Its owner finds it one engine after another.
 *
 * Threads: its process has only one. */
#pragma once

#include "consumerd/engine/state/keeper_link.h"
#include "consumerd/keeper/relay.h"

struct nd_keeper {
	struct nd_fd_store store;
	struct nd_relay relays[ND_CONVERSATIONS];
	int engine, lifeline; /* -1 while there is none */
	int error_socket;     /* the session daemon's; borrowed, and -1 unless its owner sets it */
	uint8_t notice[32];
	size_t notice_size;
	uint64_t answered;
	uint64_t left_at; /* when the last engine went */
};

enum nd_keeper_event {
	ND_KEEPER_WOKEN, /* by the caller's descriptors, the deadline, or the daemon's end */
	ND_ENGINE_DIED,
	ND_ENGINE_LET_GO,
	ND_ENGINE_HANDED_OVER, /* it let go, and another is ready */
	ND_ENGINE_FINISHED,
};

/* Takes the session daemon's sockets, which are -1 if it has none. */
void nd_keeper_init(struct nd_keeper *keeper, int commands, int metadata);
void nd_keeper_deinit(struct nd_keeper *keeper);

/* Gives all that it holds to the engine on this socket. Takes the socket, on failure too. */
int nd_keeper_attach(struct nd_keeper *keeper, int engine, struct nd_error *err);

/* Serves both sides until something happens. After any but the first event it has no engine. */
enum nd_keeper_event nd_keeper_wait(struct nd_keeper *keeper, struct pollfd also[2],
				    uint64_t deadline);

static inline bool nd_keeper_lost_daemon(const struct nd_keeper *keeper)
{
	return keeper->relays[ND_COMMANDS].daemon_is_gone;
}
