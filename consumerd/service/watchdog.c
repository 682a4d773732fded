/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/process.h"

#include "common/clock.h"

#include <systemd/sd-daemon.h>

enum {
	PINGS_PER_TIMEOUT = 4
};

static bool drains_are_alive(const struct nd_watchdog *watchdog)
{
	for (size_t i = 0; i < watchdog->engine->drain_count; i++) {
		uint64_t since = nd_loop_busy_since(nd_drain_loop(watchdog->engine->drains[i]));

		if (since != ND_NEVER && nd_now() > since + watchdog->period)
			return false;
	}
	return true;
}

static void ping(struct nd_timer *timer)
{
	struct nd_watchdog *watchdog = ND_CONTAINER_OF(timer, struct nd_watchdog, timer);

	if (drains_are_alive(watchdog))
		sd_notify(false, "WATCHDOG=1");
	nd_loop_set_timer(watchdog->loop, timer, watchdog->period);
}

void nd_watchdog_start(struct nd_watchdog *watchdog, struct nd_engine *engine, struct nd_loop *loop)
{
	uint64_t microseconds;

	if (sd_watchdog_enabled(false, &microseconds) <= 0)
		return;
	*watchdog = (struct nd_watchdog){
		.engine = engine,
		.loop = loop,
		.timer.expire = ping,
		.period = microseconds * ND_MICROSECOND / PINGS_PER_TIMEOUT,
	};
	nd_loop_set_timer(loop, &watchdog->timer, 0);
}
