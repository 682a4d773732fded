/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/engine.h"

#include <errno.h>
#include <stdlib.h>

int nd_engine_start(struct nd_engine **result, const struct nd_plan *plan, struct nd_error *err)
{
	struct nd_engine *engine =
		calloc(1, sizeof(*engine) + plan->drain_count * sizeof(struct nd_drain *));

	if (!engine)
		return nd_fail(err, -ENOMEM, "starting the drain threads");
	engine->plan = plan;
	for (size_t i = 0; i < plan->drain_count; i++) {
		if (nd_drain_start(&engine->drains[i], plan, i, err) < 0) {
			nd_engine_stop(engine);
			return err->code;
		}
		engine->drain_count++;
	}
	*result = engine;
	return 0;
}

void nd_engine_stop(struct nd_engine *engine)
{
	for (size_t i = 0; engine && i < engine->drain_count; i++)
		nd_drain_stop(engine->drains[i]);
	free(engine);
}

struct nd_drain *nd_engine_drain_of(const struct nd_engine *engine, unsigned cpu)
{
	return engine->drains[nd_plan_drain_of(engine->plan, cpu)];
}
