/* SPDX-License-Identifier: GPL-2.0-only */
/* Settings of the whole process. Make these calls before starting any thread. */
#pragma once

#include "common/error.h"
#include "consumerd/engine/engine.h"

#include <sys/types.h>

void nd_process_raise_descriptor_limit(void);

/* Raises its limits, and keeps faults in files and rings from ending it. */
void nd_process_prepare_for_engine(void);

/* Blocks SIGINT, SIGTERM, SIGHUP and SIGUSR1, and returns a descriptor to read them from. */
int nd_process_take_over_signals(struct nd_error *err);

struct nd_signal {
	int number; /* 0 if none is waiting */
	pid_t sender;
};

struct nd_signal nd_process_next_signal(int signal_fd);

/* Forwards the signal, with the original sender's pid as its value. */
void nd_process_pass_signal(pid_t process, struct nd_signal signal);

/* True if it has been killed. Threads that wait for a frozen disk keep its descriptors open. */
bool nd_process_is_dying(pid_t process);

/* watchdog.c: feeds systemd's watchdog while no drain thread is stuck. A frozen disk does not
 * count: a restart would not thaw it, and would end the recordings on all the others. */

struct nd_watchdog {
	struct nd_engine *engine;
	struct nd_loop *loop;
	struct nd_timer timer;
	uint64_t period;
};

/* Does nothing unless the unit has a watchdog. It lasts as long as `loop` runs. */
void nd_watchdog_start(struct nd_watchdog *watchdog, struct nd_engine *engine,
		       struct nd_loop *loop);
