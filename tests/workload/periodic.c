/* SPDX-License-Identifier: GPL-2.0-only */
/* Wakes every 250 µs, and ends by printing how late each wake-up was, in nanoseconds. */
#include "common/clock.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define PERIOD (250 * ND_MICROSECOND)

int main(int argc, char **argv)
{
	double seconds = argc == 2 ? strtod(argv[1], NULL) : 0;

	if (!(seconds > 0 && seconds <= 60))
		errx(2, "Usage: periodic SECONDS, up to 60");

	size_t cycles = (size_t)(seconds * ND_SECOND / PERIOD) + 1;
	uint64_t *delays = malloc(cycles * sizeof(*delays));
	if (!delays)
		err(1, "allocating the samples");
	memset(delays, -1, cycles * sizeof(*delays)); /* so that no page faults later */
	prctl(PR_SET_TIMERSLACK, 1);

	/* As in cyclictest, a long delay is one sample: the cycles that it swallows are skipped. */
	uint64_t start = nd_now();
	size_t count = 0;
	for (uint64_t cycle = 1; cycle <= cycles; count++) {
		uint64_t due = start + cycle * PERIOD;
		struct timespec until = nd_timespec(due);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
		delays[count] = nd_now() - due;
		cycle += 1 + delays[count] / PERIOD;
	}
	for (size_t i = 0; i < count; i++)
		printf("%" PRIu64 "\n", delays[i]);
	free(delays);
	return 0;
}
