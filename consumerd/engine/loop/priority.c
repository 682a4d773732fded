/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/loop/priority.h"

#include "common/clock.h"
#include "common/macros.h"
#include "common/thread.h"

#include <sys/resource.h>

/* Running without a pause, the thread gets this far into debt in twice this time. */
#define MAX_DEBT (10 * ND_MILLISECOND)

/* Reading a thread's CPU clock is a system call. */
#define UPDATE_INTERVAL (10 * ND_MILLISECOND)

void nd_cpu_budget_update(struct nd_cpu_budget *budget, uint64_t time, uint64_t cpu_time)
{
	uint64_t owed = budget->debt + (cpu_time - budget->cpu_time);
	uint64_t earned = (time - budget->time) / 2;
	uint64_t debt = owed - MIN(owed, earned);

	/* What it uses as an ordinary thread is its fair share, and only delays the repayment. */
	budget->debt = budget->is_spent ? MIN(debt, MAX(budget->debt, MAX_DEBT)) : debt;
	budget->is_spent = budget->is_spent ? debt > 0 : debt >= MAX_DEBT;
	budget->time = time;
	budget->cpu_time = cpu_time;
}

static bool set_real_time(bool real_time)
{
	return sched_setscheduler(0, (real_time ? SCHED_FIFO : SCHED_OTHER) | SCHED_RESET_ON_FORK,
				  &(struct sched_param){.sched_priority = real_time}) == 0;
}

static void update(struct nd_timer *timer)
{
	struct nd_auto_priority *priority = ND_CONTAINER_OF(timer, struct nd_auto_priority, repaid);
	struct nd_cpu_budget *budget = &priority->budget;
	const bool was_spent = budget->is_spent;

	nd_cpu_budget_update(budget, nd_now(), nd_clock_time(CLOCK_THREAD_CPUTIME_ID));
	if (budget->is_spent != was_spent) {
		set_real_time(!budget->is_spent);
		nd_thread_wake_promptly();
	}
	if (budget->is_spent)
		nd_loop_set_timer(priority->loop, timer, MAX(2 * budget->debt, UPDATE_INTERVAL));
}

void nd_auto_priority_start(struct nd_auto_priority *priority, struct nd_loop *loop)
{
	if ((sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_OTHER &&
	    getpriority(PRIO_PROCESS, 0) <= 0 && set_real_time(true))
		*priority = (struct nd_auto_priority){.loop = loop, .repaid.expire = update};
}

void nd_auto_priority_update(struct nd_auto_priority *priority)
{
	if (priority->loop && nd_now() - priority->budget.time >= UPDATE_INTERVAL)
		update(&priority->repaid);
}
