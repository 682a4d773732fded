/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/record/node.h"

#include "common/clock.h"
#include "consumerd/sources/ftrace/follow/outlet.h"

#include <errno.h>

/* It bounds what a crash loses, and is how a CPU that comes online is found. */
#define FLUSH_PERIOD ND_SECOND

struct call {
	struct nd_ftrace_node *node;
	struct nd_sink **sinks;
	struct nd_chunk_gauge *gauge;
	struct nd_snapshot_job *job;
	bool keeps_history, gap_is_open, rings_stay;
	const struct nd_ftrace_gap *gap;
	struct nd_outlet *outlet;
	struct nd_loop *home;
	struct nd_task *ended;
};

static struct nd_ftrace_node *node_of(struct nd_ftrace_group *group)
{
	return ND_CONTAINER_OF(group, struct nd_ftrace_node, group);
}

static struct nd_loop *loop_of(const struct nd_ftrace_node *node)
{
	return nd_drain_loop(node->drain);
}

uint64_t nd_ftrace_now(const struct nd_ftrace_ring_info *rings)
{
	struct timespec now;

	if (rings->clock == ND_NO_CLOCK || clock_gettime(rings->clock, &now) < 0)
		return UINT64_MAX;
	return (uint64_t)now.tv_sec * ND_SECOND + (uint64_t)now.tv_nsec;
}

static void tick(struct nd_timer *timer)
{
	struct nd_ftrace_node *node = ND_CONTAINER_OF(timer, struct nd_ftrace_node, tick);
	uint64_t now = nd_ftrace_now(node->group.rings);

	for (size_t i = 0; i < node->stream_count; i++)
		nd_ftrace_stream_flush(&node->streams[i], now);
	nd_loop_set_tick(loop_of(node), timer, FLUSH_PERIOD);
}

static void remove_outlet(struct nd_ftrace_node *node, struct nd_outlet *outlet)
{
	cds_list_del(&outlet->link);
	nd_outlet_free(outlet);
	node->follower_count--;
}

static void end_round(struct nd_ftrace_node *node)
{
	struct nd_outlet *outlet, *next;
	uint64_t period = ND_NEVER;

	cds_list_for_each_entry_safe(outlet, next, &node->group.outlets, link) {
		nd_outlet_send_watermark(outlet, node->round_time);
		if (outlet->disconnected)
			remove_outlet(node, outlet);
		else
			period = MIN(period, outlet->period);
	}
	if (period != ND_NEVER)
		nd_loop_set_tick(loop_of(node), &node->next_round, period);
}

/* A stream that is ending has not been swept, so there are no more watermarks then. */
static void stream_swept(struct nd_ftrace_group *group)
{
	struct nd_ftrace_node *node = node_of(group);

	if (--node->streams_sweeping == 0 && !node->ended)
		end_round(node);
}

static void begin_round(struct nd_timer *timer)
{
	struct nd_ftrace_node *node = ND_CONTAINER_OF(timer, struct nd_ftrace_node, next_round);

	node->round_time = nd_ftrace_now(node->group.rings);
	for (size_t i = 0; i < node->stream_count; i++)
		node->streams_sweeping +=
			nd_ftrace_stream_sweep(&node->streams[i], node->round_time);
	if (node->streams_sweeping == 0)
		end_round(node);
}

static void part_finished(struct nd_ftrace_group *group)
{
	struct nd_ftrace_node *node = node_of(group);
	struct nd_outlet *outlet, *next;

	if (--node->parts_running > 0)
		return;
	cds_list_for_each_entry_safe(outlet, next, &group->outlets, link) {
		nd_outlet_send_end(outlet);
		remove_outlet(node, outlet);
	}
	nd_loop_post(node->home, node->ended);
}

int nd_ftrace_node_init(struct nd_ftrace_node *node, struct nd_engine *engine, size_t drain,
			const struct nd_ftrace_instance *instance, struct nd_error *err)
{
	const struct nd_plan *plan = engine->plan;
	size_t count = 0;

	*node = (struct nd_ftrace_node){
		.group = {&instance->rings, CDS_LIST_HEAD_INIT(node->group.outlets), stream_swept,
			  part_finished},
		.drain = engine->drains[drain],
		.tick.expire = tick,
		.next_round.expire = begin_round,
	};
	for (unsigned cpu = 0; cpu < instance->rings.cpu_count; cpu++)
		count += nd_plan_drain_of(plan, cpu) == drain;
	node->streams = calloc(MAX(count, 1), sizeof(*node->streams));
	if (!node->streams)
		return nd_fail(err, -ENOMEM, "making its streams");

	for (unsigned cpu = 0; cpu < instance->rings.cpu_count; cpu++) {
		if (nd_plan_drain_of(plan, cpu) != drain)
			continue;

		struct nd_ftrace_stream *stream = &node->streams[node->stream_count++];
		if (nd_ftrace_stream_init(stream, &node->group, instance, cpu,
					  nd_drain_home(node->drain),
					  nd_plan_memory_node_of(plan, cpu), err) < 0)
			return err->code;
		stream->index = node->stream_count - 1;
	}
	return 0;
}

void nd_ftrace_node_deinit(struct nd_ftrace_node *node)
{
	for (size_t i = 0; i < node->stream_count; i++)
		nd_ftrace_stream_deinit(&node->streams[i]);
	free(node->streams);
}

static void start(void *argument)
{
	const struct call *call = argument;
	struct nd_ftrace_node *node = call->node;

	node->parts_running = node->stream_count + 1;
	for (size_t i = 0; i < node->stream_count; i++)
		nd_ftrace_stream_start(&node->streams[i], call->keeps_history);
	nd_loop_set_tick(loop_of(node), &node->tick, FLUSH_PERIOD);
}

void nd_ftrace_node_start(struct nd_ftrace_node *node, bool keeps_history)
{
	nd_loop_call(loop_of(node), start,
		     &(struct call){.node = node, .keeps_history = keeps_history});
}

static void begin_reading(void *argument)
{
	struct nd_ftrace_node *node = argument;

	for (size_t i = 0; i < node->stream_count; i++)
		nd_ftrace_stream_begin_reading(&node->streams[i]);
}

void nd_ftrace_node_begin_reading(struct nd_ftrace_node *node)
{
	nd_loop_call(loop_of(node), begin_reading, node);
}

static void switch_sinks(void *argument)
{
	const struct call *call = argument;
	uint64_t now = nd_ftrace_now(call->node->group.rings);

	for (struct nd_ftrace_stream *stream = call->node->streams;
	     stream < call->node->streams + call->node->stream_count; stream++)
		nd_ftrace_stream_switch(stream, now, call->sinks[stream->cpu], call->gauge);
}

void nd_ftrace_node_switch(struct nd_ftrace_node *node, struct nd_sink **sinks,
			   struct nd_chunk_gauge *gauge)
{
	nd_loop_call(loop_of(node), switch_sinks,
		     &(struct call){.node = node, .sinks = sinks, .gauge = gauge});
}

static void write_histories(void *argument)
{
	const struct call *call = argument;
	struct nd_history_request request = {.job = call->job,
					     .until = nd_ftrace_now(call->node->group.rings)};

	for (size_t i = 0; i < call->node->stream_count; i++) {
		request.sink = call->sinks[call->node->streams[i].cpu];
		nd_ftrace_stream_write_history(&call->node->streams[i], &request);
	}
}

void nd_ftrace_node_write_history(struct nd_ftrace_node *node, struct nd_sink **sinks,
				  struct nd_snapshot_job *job)
{
	nd_loop_call(loop_of(node), write_histories,
		     &(struct call){.node = node, .sinks = sinks, .job = job});
}

static void mark_gap(void *argument)
{
	const struct call *call = argument;

	for (size_t i = 0; i < call->node->stream_count; i++)
		if (call->gap_is_open)
			nd_ftrace_stream_open_gap(&call->node->streams[i], call->gap);
		else
			nd_ftrace_stream_close_gap(&call->node->streams[i], call->gap);
}

void nd_ftrace_node_mark_gap(struct nd_ftrace_node *node, const struct nd_ftrace_gap *gap,
			     bool is_open)
{
	nd_loop_call(loop_of(node), mark_gap,
		     &(struct call){.node = node, .gap = gap, .gap_is_open = is_open});
}

static void add_outlet(void *argument)
{
	const struct call *call = argument;
	struct nd_ftrace_node *node = call->node;

	cds_list_add_tail(&call->outlet->link, &node->group.outlets);
	node->follower_count++;
	if (node->streams_sweeping == 0)
		nd_loop_set_timer(loop_of(node), &node->next_round, 0);
}

void nd_ftrace_node_add_outlet(struct nd_ftrace_node *node, struct nd_outlet *outlet)
{
	nd_loop_call(loop_of(node), add_outlet, &(struct call){.node = node, .outlet = outlet});
}

static void end(void *argument)
{
	const struct call *call = argument;
	struct nd_ftrace_node *node = call->node;

	node->home = call->home;
	node->ended = call->ended;
	nd_loop_cancel_timer(loop_of(node), &node->tick);
	nd_loop_cancel_timer(loop_of(node), &node->next_round);
	for (size_t i = 0; i < node->stream_count; i++)
		nd_ftrace_stream_end(&node->streams[i], nd_ftrace_now(node->group.rings),
				     call->rings_stay);
	part_finished(&node->group);
}

void nd_ftrace_node_end(struct nd_ftrace_node *node, bool rings_stay, struct nd_loop *home,
			struct nd_task *ended)
{
	nd_loop_call(loop_of(node), end,
		     &(struct call){
			     .node = node, .rings_stay = rings_stay, .home = home, .ended = ended});
}
