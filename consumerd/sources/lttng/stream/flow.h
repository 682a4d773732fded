/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells control, at most once a period, that a channel's packets are flowing. It costs a drain
 * thread one load per packet, and an idle channel nothing. */
#pragma once

#include "consumerd/engine/loop/loop.h"

struct nd_flow {
	void (*flowed)(struct nd_flow *flow); /* on `control` */
	struct nd_loop *control;
	atomic_int state;
	struct nd_task began;
	struct nd_timer period;
};

void nd_flow_init(struct nd_flow *flow, struct nd_loop *control,
		  void (*flowed)(struct nd_flow *flow));

/* Once nobody notes any more, and control has run what they posted. */
void nd_flow_deinit(struct nd_flow *flow);

/* Any thread. */
void nd_flow_note(struct nd_flow *flow);
