/* SPDX-License-Identifier: GPL-2.0-only */
/* What /proc shows of one thread at one moment. For workers. */
#pragma once

#include "consumerd/sources/lttng/stall/proc.h"

enum nd_activity {
	ND_THREAD_EXITED,
	ND_THREAD_OF_KERNEL, /* as io_uring's, which runs none of its process's code */
	ND_THREAD_RUNNABLE,
	ND_THREAD_STOPPED,
	ND_THREAD_TRACED,
	ND_THREAD_FROZEN,
	ND_THREAD_MAYBE_FROZEN,	  /* or asleep: we may see neither where, nor its cgroup */
	ND_THREAD_IN_SYSTEM_CALL, /* asleep, as are the next four */
	ND_THREAD_IN_HANDLER,
	ND_THREAD_IN_FAULT,
	ND_THREAD_HELD_IN_KERNEL, /* uninterruptibly */
	ND_THREAD_ASLEEP_UNSEEN,  /* interruptibly, and we may not see where */
	ND_THREAD_UNREADABLE,
};

struct nd_thread_state {
	enum nd_activity activity;
	uint64_t born;	    /* tells it from a later thread with its id */
	uint64_t user_time; /* nanoseconds, rounded down to a clock tick */
};

struct nd_thread_state nd_thread_state_read(struct nd_thread_id id);
