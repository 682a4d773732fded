/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes numbered events to ftrace, or to a file such as LTTng's logger: "mark TAG CPU NUMBER",
 * then dots. One thread for each CPU. */
#include "common/clock.h"
#include "common/cpuset.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define USAGE "Usage: mark INSTANCE-PATTERN|/FILE TAG CPU-LIST EVENTS SIZE [EVENTS-PER-SECOND]"

enum {
	MAX_SIZE = 1000, /* the kernel cuts what is much longer */
	EVENTS_PER_PAUSE = 16,
};

static struct {
	const char *tag;
	uint64_t events, rate;
	size_t size;
	int marker;
} load;

struct writer {
	pthread_t thread;
	unsigned cpu;
};

static void *write_marks(void *argument)
{
	const struct writer *writer = argument;
	struct nd_cpuset only = {0};
	char text[MAX_SIZE];

	nd_cpuset_add(&only, writer->cpu);
	if (sched_setaffinity(0, sizeof(only.mask), only.mask) < 0)
		err(1, "moving to CPU %u", writer->cpu);
	memset(text, '.', sizeof(text));

	uint64_t start = nd_now();
	for (uint64_t number = 0; number < load.events; number++) {
		size_t length = (size_t)snprintf(text, 64, "mark %.16s %u %" PRIu64, load.tag,
						 writer->cpu, number);

		text[length] = ' ';
		/* The kernel takes no fault for it, as when the page is being moved. */
		for (; write(load.marker, text, MAX(load.size, length + 1)) < 0; text[length] = ' ')
			if (errno != EFAULT)
				err(1, "writing event %" PRIu64, number);
		if (load.rate > 0 && (load.rate < 1000 || number % EVENTS_PER_PAUSE == 0)) {
			const struct timespec due =
				nd_timespec(start + number * ND_SECOND / load.rate);

			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		}
	}
	return NULL;
}

static int open_marker(const char *instance)
{
	char pattern[256];
	glob_t found;

	snprintf(pattern, sizeof(pattern),
		 instance[0] == '/' ? "%s" : "/sys/kernel/tracing/instances/%s/trace_marker",
		 instance);
	if (glob(pattern, 0, NULL, &found) != 0 || found.gl_pathc != 1)
		errx(1, "%s is not exactly one file", pattern);

	int fd = open(found.gl_pathv[0], O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		err(1, "%s", found.gl_pathv[0]);
	globfree(&found);
	return fd;
}

int main(int argc, char **argv)
{
	static struct writer writers[ND_MAX_CPUS];
	struct nd_cpuset cpus;
	struct nd_error error;

	if (argc < 6 || argc > 7 || nd_cpuset_parse(argv[3], &cpus, &error) < 0)
		errx(2, USAGE);
	load.tag = argv[2];
	load.events = strtoull(argv[4], NULL, 10);
	load.size = MIN(strtoull(argv[5], NULL, 10), MAX_SIZE);
	load.rate = argc == 7 ? strtoull(argv[6], NULL, 10) : 0;
	load.marker = open_marker(argv[1]);

	nd_cpuset_for_each(cpu, &cpus) {
		writers[cpu].cpu = cpu;
		if (pthread_create(&writers[cpu].thread, NULL, write_marks, &writers[cpu]) != 0)
			errx(1, "cannot start a thread");
	}
	nd_cpuset_for_each(cpu, &cpus)
		pthread_join(writers[cpu].thread, NULL);
	return 0;
}
