/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/thread.h"

#include "common/clock.h"

#include <sys/syscall.h>
#include <unistd.h>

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

void nd_thread_wake_promptly(void)
{
	/* The first version of the kernel's sched_attr. glibc 2.36 does not declare it. */
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes = {0};

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) < 0 ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime = 100 * ND_MICROSECOND; /* the least there is */
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}
