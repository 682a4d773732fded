/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/thread.h"

int nd_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
		    struct nd_error *err)
{
	int r = pthread_create(thread, NULL, run, argument);

	if (r != 0)
		return nd_fail(err, -r, "starting thread %s", name);
	pthread_setname_np(*thread, name);
	return 0;
}

int nd_thread_pin(pthread_t thread, const struct nd_cpuset *cpus)
{
	return -pthread_setaffinity_np(thread, sizeof(cpus->mask), cpus->mask);
}

int nd_thread_set_fifo(int priority)
{
	struct sched_param parameter = {.sched_priority = priority};

	return priority > 0 ? -pthread_setschedparam(pthread_self(), SCHED_FIFO, &parameter) : 0;
}
