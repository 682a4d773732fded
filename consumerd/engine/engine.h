/* SPDX-License-Identifier: GPL-2.0-only */
/* The drain threads of a plan. Nothing here changes between start and stop. */
#pragma once

#include "consumerd/engine/drain.h"

struct nd_engine {
	const struct nd_plan *plan;
	size_t drain_count;
	struct nd_drain *drains[];
};

/* `plan` must outlive the engine. */
int nd_engine_start(struct nd_engine **engine, const struct nd_plan *plan, struct nd_error *err);

/* Every stream must have finished. Accepts NULL. */
void nd_engine_stop(struct nd_engine *engine);

/* Any CPU number has an owner. */
struct nd_drain *nd_engine_drain_of(const struct nd_engine *engine, unsigned cpu);
