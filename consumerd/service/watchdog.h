/* SPDX-License-Identifier: GPL-2.0-only */
/* Feeds systemd's watchdog while no drain thread is stuck. A frozen disk does not count: a restart
 * would not thaw it, and would end the recordings on all the others. */
#pragma once

#include "consumerd/engine/engine.h"

struct nd_watchdog {
	struct nd_engine *engine;
	struct nd_loop *loop;
	struct nd_timer timer;
	uint64_t period;
};

/* Does nothing unless the unit has a watchdog. It lasts as long as `loop` runs. */
void nd_watchdog_start(struct nd_watchdog *watchdog, struct nd_engine *engine,
		       struct nd_loop *loop);
