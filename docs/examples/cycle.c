/* SPDX-License-Identifier: GPL-2.0-only */
/* A loop that should run once a millisecond, and fires the flight recorder when it is late.
 *
 *	cc -o cycle cycle.c
 *	numadrain record --flight -k sched -- chrt -f 50 ./cycle SECONDS LIMIT-IN-MILLISECONDS */
#include <numadrain/fire.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SECOND 1000000000LL
#define MILLISECOND 1000000LL

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

int main(int argc, char **argv)
{
	long long end = now() + (argc > 1 ? strtol(argv[1], NULL, 10) : 10) * SECOND;
	long long limit = argc > 2 ? strtol(argv[2], NULL, 10) * MILLISECOND : 0, worst = 0;
	int recorder = limit > 0 ? numadrain_open(NULL) : -1;

	if (limit > 0 && recorder < 0)
		perror("cycle: there is no flight recorder");
	for (long long due = now(); due < end; due += MILLISECOND) {
		const struct timespec wake = {due / SECOND, due % SECOND};

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);

		long long delay = now() - due;
		if (delay > limit && recorder >= 0)
			numadrain_fire(recorder, "late cycle");
		if (delay > worst)
			worst = delay;
		due += delay / MILLISECOND * MILLISECOND; /* it does not catch up */
	}
	printf("the worst cycle was %.3f ms late\n", (double)worst / MILLISECOND);
	return 0;
}
