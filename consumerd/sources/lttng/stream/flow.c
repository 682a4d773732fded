/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/flow.h"

#include "common/clock.h"

/* A trace is unreadable from an event of a new kind until its metadata has been fetched. */
#define PERIOD (100 * ND_MILLISECOND)

enum {
	IDLE,	 /* control is not looking */
	WATCHED, /* control will look again */
	NOTED,
};

static void look(struct nd_flow *flow)
{
	int unchanged = WATCHED;

	if (atomic_compare_exchange_strong(&flow->state, &unchanged, IDLE))
		return;
	flow->state = WATCHED;
	nd_loop_set_tick(flow->control, &flow->period, PERIOD);
	flow->flowed(flow);
}

static void flow_began(struct nd_task *task)
{
	look(ND_CONTAINER_OF(task, struct nd_flow, began));
}

static void period_ended(struct nd_timer *timer)
{
	look(ND_CONTAINER_OF(timer, struct nd_flow, period));
}

void nd_flow_init(struct nd_flow *flow, struct nd_loop *control,
		  void (*flowed)(struct nd_flow *flow))
{
	*flow = (struct nd_flow){
		.flowed = flowed,
		.control = control,
		.began.run = flow_began,
		.period.expire = period_ended,
	};
}

void nd_flow_deinit(struct nd_flow *flow)
{
	nd_loop_cancel_timer(flow->control, &flow->period);
}

void nd_flow_note(struct nd_flow *flow)
{
	if (atomic_load_explicit(&flow->state, memory_order_relaxed) != NOTED &&
	    atomic_exchange(&flow->state, NOTED) == IDLE)
		nd_loop_post(flow->control, &flow->began);
}
