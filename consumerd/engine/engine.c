/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/engine.h"

#include "consumerd/engine/placement/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int nd_engine_start(struct nd_engine **result, const struct nd_plan *plan, struct nd_loop *loop,
		    struct nd_error *err)
{
	struct nd_engine *engine =
		calloc(1, sizeof(*engine) + plan->drain_count * sizeof(struct nd_drain *));

	if (!engine)
		return nd_fail(err, -ENOMEM, "starting the drain threads");
	nd_memory_drop_inherited_policy();
	engine->plan = plan;
	nd_routes_init(&engine->routes, plan);
	pthread_mutex_init(&engine->refusals_lock, NULL);
	for (size_t i = 0; i < plan->drain_count; i++) {
		if (nd_drain_start(&engine->drains[i], plan, i, err) < 0) {
			nd_engine_stop(engine);
			return err->code;
		}
		engine->drain_count++;
	}
	if (nd_ring_pool_start(&engine->rings, plan, loop, err) < 0) {
		nd_engine_stop(engine);
		return err->code;
	}
	*result = engine;
	return 0;
}

void nd_engine_stop(struct nd_engine *engine)
{
	if (!engine)
		return;
	for (size_t i = 0; i < engine->drain_count; i++)
		nd_drain_stop(engine->drains[i]);
	nd_ring_pool_stop(engine->rings);
	nd_routes_deinit(&engine->routes);
	free(engine);
}

struct finishing {
	struct nd_drain *drain;
	bool all;
};

static void finish_streams(void *argument)
{
	const struct finishing *finishing = argument;
	struct nd_stream *stream;

	cds_list_for_each_entry(stream, &nd_drain_home(finishing->drain)->streams, link) {
		if (stream->outlives_engine && !finishing->all)
			continue;
		nd_stream_give_up(stream);
		if (stream->source->finish)
			stream->source->finish(stream);
	}
}

void nd_engine_finish_streams(struct nd_engine *engine, bool all)
{
	for (size_t i = 0; i < engine->drain_count; i++)
		nd_loop_call(nd_drain_loop(engine->drains[i]), finish_streams,
			     &(struct finishing){engine->drains[i], all});
}

void nd_engine_freeze(struct nd_engine *engine)
{
	for (size_t i = 0; i < engine->drain_count; i++)
		nd_loop_freeze(nd_drain_loop(engine->drains[i]));
}

struct nd_drain *nd_engine_drain_of(const struct nd_engine *engine, unsigned cpu)
{
	return engine->drains[nd_plan_drain_of(engine->plan, cpu)];
}

void nd_engine_note_refusal(struct nd_engine *engine, const struct nd_error *why)
{
	pthread_mutex_lock(&engine->refusals_lock);
	struct nd_refusal *refusal = &engine->refusals[engine->refused++ % ND_KEPT_REFUSALS];
	refusal->time = time(NULL);
	snprintf(refusal->text, sizeof(refusal->text), "%.*s", (int)sizeof(refusal->text) - 1,
		 why->text);
	pthread_mutex_unlock(&engine->refusals_lock);
}
