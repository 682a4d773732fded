/* SPDX-License-Identifier: GPL-2.0-only */
/* A drain thread's scheduling under `priority: auto`.
 *
 * A ring can fill within one time slice of an ordinary program, so the thread takes the lowest
 * real-time priority. Users' real-time threads still come first. Ordinary ones cannot be starved,
 * as it gives that priority up while it is using over half of a CPU.
 *
 * Threads: the thread itself. Those that it starts are ordinary. */
#pragma once

#include "consumerd/engine/loop/loop.h"

/* CPU time used beyond half of the elapsed time. All zero is an unspent budget. */
struct nd_cpu_budget {
	uint64_t debt;
	bool is_spent;
	uint64_t time, cpu_time; /* of the last update */
};

/* All zero leaves the thread as it is. */
struct nd_auto_priority {
	struct nd_loop *loop;
	struct nd_cpu_budget budget;
	struct nd_timer repaid;
};

void nd_cpu_budget_update(struct nd_cpu_budget *budget, uint64_t time, uint64_t cpu_time);

/* Stays off where the system refuses, and where the user has lowered our priority or set another
 * policy. */
void nd_auto_priority_start(struct nd_auto_priority *priority, struct nd_loop *loop);

/* After each step of the loop. */
void nd_auto_priority_update(struct nd_auto_priority *priority);
