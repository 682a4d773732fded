/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/cpuset.h"
#include "common/error.h"

#include <pthread.h>

enum {
	ND_THREAD_NAME_SIZE = 16
};

int nd_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
		    struct nd_error *err);

/* Returns 0 or a negative errno. */
int nd_thread_pin(pthread_t thread, const struct nd_cpuset *cpus);

/* Asks for short time slices, with which Linux 6.12 and later run a thread sooner after it wakes.
 * Its share of the CPU stays the same. */
void nd_thread_wake_promptly(void);

/* Gives the calling thread this SCHED_FIFO priority; below 1 changes nothing. Returns 0 or a
 * negative errno. */
int nd_thread_set_fifo(int priority);
