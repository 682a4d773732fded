/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells control that a traced program has exited, without polling: each has its session daemon's
 * wait page mapped, and inotify reports the unmapping. It is only a hint, as a program with a
 * /dev/shm of its own gives none.
 *
 * Threads: control. */
#pragma once

#include "consumerd/engine/loop/loop.h"

#include <limits.h>

struct nd_exits {
	void (*seen)(struct nd_exits *exits); /* once for a burst */
	struct nd_loop *loop;
	int inotify;
	struct nd_watch watch;
	struct nd_timer burst;
};

/* Needs the session daemon's environment, which only a drop-in has. */
void nd_exits_find_wait_page(char path[PATH_MAX]);

/* Warns if it cannot. */
void nd_exits_watch(struct nd_exits *exits, struct nd_loop *loop, const char *wait_page,
		    void (*seen)(struct nd_exits *exits));

/* Safe to repeat, and on zeros. */
void nd_exits_deinit(struct nd_exits *exits);
