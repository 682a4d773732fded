/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts drain threads back on their node when its CPUs come online again. */
#pragma once

#include "consumerd/engine/engine.h"

struct nd_hotplug {
	struct nd_engine *engine;
	struct nd_loop *loop;
	struct nd_watch uevents;
	struct nd_timer settled;
};

/* `loop` is not a drain's. Does nothing on one node, or where uevents are denied. */
void nd_hotplug_start(struct nd_hotplug *hotplug, struct nd_engine *engine, struct nd_loop *loop);
void nd_hotplug_stop(struct nd_hotplug *hotplug);
