/* SPDX-License-Identifier: GPL-2.0-only */
/* A task with known timings. In each round, "waker" wakes "sleeper" and then keeps their CPU for
 * DELAY; sleeper then runs for WORK. For each round it prints, in nanoseconds, the most that the
 * wake-up latency and the run time can have been. Needs SCHED_FIFO. */
#include "common/clock.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define REST (20 * ND_MILLISECOND)

static struct {
	uint64_t delay, work;
	sem_t wake, done;
	uint64_t running_at;
} shared;

static void spin(uint64_t duration)
{
	for (uint64_t end = nd_now() + duration; nd_now() < end;)
		;
}

static void become(const char *name, int priority)
{
	prctl(PR_SET_NAME, name);
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){priority}) < 0)
		err(1, "SCHED_FIFO");
}

static void *sleeper(void *argument)
{
	become("sleeper", 10);
	while (sem_wait(&shared.wake) == 0) {
		shared.running_at = nd_now();
		spin(shared.work);
		sem_post(&shared.done);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	const struct timespec rest = nd_timespec(REST);
	pthread_t thread;

	if (argc != 4)
		errx(2, "Usage: taskset -c CPU late-waker ROUNDS DELAY-MS WORK-MS");
	shared.delay = strtoull(argv[2], NULL, 10) * ND_MILLISECOND;
	shared.work = strtoull(argv[3], NULL, 10) * ND_MILLISECOND;
	sem_init(&shared.wake, 0, 0);
	sem_init(&shared.done, 0, 0);
	if (pthread_create(&thread, NULL, sleeper, NULL) != 0)
		errx(1, "cannot start a thread");

	for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
		become("waker", 5); /* it gets the CPU only while sleeper sleeps */
		nanosleep(&rest, NULL);
		become("waker", 20);

		uint64_t waking_at = nd_now();
		sem_post(&shared.wake);
		spin(shared.delay);
		become("waker", 5);
		sem_wait(&shared.done);
		printf("%" PRIu64 " %" PRIu64 "\n", shared.running_at - waking_at,
		       nd_now() - waking_at - shared.delay);
	}
	return 0;
}
