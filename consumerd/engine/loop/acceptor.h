/* SPDX-License-Identifier: GPL-2.0-only */
/* A listening socket on a loop. When descriptors run out, it pauses rather than spins.
 *
 * Threads: that of `loop`. */
#pragma once

#include "consumerd/engine/loop/loop.h"

#include <sys/socket.h>

/* All zero is stopped. */
struct nd_acceptor {
	void (*connected)(struct nd_acceptor *acceptor, int client); /* takes `client` */

	struct nd_loop *loop;
	int flags;
	struct nd_watch watch;
	struct nd_timer pause;
};

/* Takes `listener`, on failure too. `flags` are accept4's, besides SOCK_CLOEXEC. */
int nd_acceptor_start(struct nd_acceptor *acceptor, struct nd_loop *loop, int listener, int flags,
		      struct nd_error *err);

/* Safe to repeat. */
void nd_acceptor_stop(struct nd_acceptor *acceptor);
