/* SPDX-License-Identifier: GPL-2.0-only */
/* The service's own keeper, for what belongs to no session daemon: its ftrace instance and its fire
 * socket. It is a process that the service starts, and that waits beside the control socket for the
 * next engine. If none comes, it removes the instance and ends.
 *
 * Threads: the main thread. */
#pragma once

#include "consumerd/engine/state/state.h"

#define ND_HOLDER_COMMAND "--hold"

struct nd_holder {
	int socket;		/* -1 if there is no holder */
	struct nd_state *state; /* NULL likewise */
	struct nd_keeper_begin begin;
	bool stays; /* when this engine goes; the owner sets this */
	bool is_adopted;
};

/* Attaches to the holder that an earlier engine left, or else starts one if it `is_needed`. With
 * `may_wait`, fails with -EBUSY while another engine has it. */
int nd_holder_find(struct nd_holder *holder, const char *control_path, bool is_needed,
		   bool may_wait, struct nd_error *err);

/* Once all that it held has been taken. */
struct nd_restarts nd_holder_end_adoption(struct nd_holder *holder);

/* Tells it to wait for another engine, or to end, as `stays` says. The second frees the state. */
void nd_holder_let_go(struct nd_holder *holder);
void nd_holder_leave(struct nd_holder *holder);

/* The holder's process. */
_Noreturn void nd_holder_serve(void);
