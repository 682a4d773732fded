/* SPDX-License-Identifier: GPL-2.0-only */
/* A traced program for tests and benchmarks. Each thread emits emit:numbered events, numbered from
 * 0, and the program ends by printing what it emitted as JSON. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/workload/tracepoints.h"

#include "common/clock.h"
#include "common/cpuset.h"
#include "common/units.h"
#include "tests/workload/mishap.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	EVENT_OVERHEAD = 26, /* LTTng's 6-byte event header and the fixed fields */
	TRAPPED_FILLER = 64,
	MAX_THREADS = 256,
	BATCH_BYTES = 64 * 1024, /* emitted between two looks at the clock, at most */
};

static const char usage[] =
	"Usage: emit [OPTION]...\n"
	"  --threads N      default 1\n"
	"  --pin            pin the threads to the allowed CPUs, in turn\n"
	"  --events N       per thread; default 1000, or no limit with --seconds\n"
	"  --seconds S      stop after this long, or at SIGINT or SIGTERM; default 60\n"
	"  --size BYTES     of an event in the ring, from 26; default 32\n"
	"  --rate MIB       MiB/s of all threads together; default no limit\n"
	"  --tag N          stored in each event, to tell runs apart\n"
	"  --wait           print \"ready\", then wait for a line on standard input\n"
	"  --filler N       the byte that fills an event; default 120, which is x\n"
	"  --undumpable     hide from other processes of the same user\n"
	"  --then-signal N  end by raising this signal in the middle of one more event\n"
	"  --at-step N      raise it just after that event's Nth change to the rings, if it makes one\n"
	"  --then-spin      after raising it, stay busy in that event until SIGUSR1\n"
	"  --then-sleep     likewise, but asleep\n";

struct load {
	unsigned threads;
	bool pin, wait;
	uint64_t events;
	double seconds, rate;
	uint32_t size, tag;
	struct mishap mishap;
	char filler_byte, *filler;
	uint64_t start;
};

struct writer {
	const struct load *load;
	pthread_t thread;
	unsigned index;
	uint64_t emitted;
};

static atomic_bool interrupted;

static void on_interrupt(int signal)
{
	interrupted = true;
}

static void pin(unsigned index)
{
	struct nd_cpuset allowed, chosen = {0};

	if (sched_getaffinity(0, sizeof(allowed.mask), allowed.mask) < 0)
		err(1, "reading the CPU affinity");
	index %= nd_cpuset_count(&allowed);
	for (unsigned cpu = 0; cpu < ND_MAX_CPUS; cpu++)
		if (nd_cpuset_has(&allowed, cpu) && index-- == 0)
			nd_cpuset_add(&chosen, cpu);
	if (sched_setaffinity(0, sizeof(chosen.mask), chosen.mask) < 0)
		err(1, "pinning a thread");
}

/* Sleeps until `emitted` events are due. A thread that was held up catches up at once. */
static void keep_pace(const struct load *load, uint64_t emitted)
{
	double seconds = (double)emitted * load->size * load->threads / (load->rate * ND_MIB);
	uint64_t due = load->start + (uint64_t)(seconds * ND_SECOND);
	struct timespec until = nd_timespec(due);

	if (due > nd_now())
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static uint64_t batch_size(const struct load *load)
{
	double bytes_per_millisecond = load->rate * ND_MIB / load->threads / 1000;

	if (load->rate > 0 && bytes_per_millisecond < BATCH_BYTES)
		return (uint64_t)bytes_per_millisecond / load->size + 1;
	return BATCH_BYTES / load->size + 1;
}

static void *write_events(void *argument)
{
	struct writer *writer = argument;
	const struct load *load = writer->load;
	uint64_t end = load->start + (uint64_t)(load->seconds * ND_SECOND);
	uint64_t batch = batch_size(load), number = 0;

	if (load->pin)
		pin(writer->index);
	while (number < load->events && !interrupted && nd_now() < end) {
		for (uint64_t i = 0; i < batch && number < load->events; i++, number++)
			lttng_ust_tracepoint(emit, numbered, load->tag, writer->index, number,
					     load->filler, load->size - EVENT_OVERHEAD);
		if (load->rate > 0)
			keep_pace(load, number);
	}
	writer->emitted = number;
	return NULL;
}

static void emit_last_event(const struct load *load)
{
	if (load->pin)
		pin(0);
	if (load->mishap.step > 0) {
		mishap_begin_stepping(&load->mishap);
		lttng_ust_tracepoint(emit, numbered, load->tag, load->threads, 0, load->filler,
				     load->size - EVENT_OVERHEAD);
		mishap_end_stepping();
	} else {
		const char *trap = mishap_set_trap(&load->mishap);

		lttng_ust_tracepoint(emit, numbered, load->tag, load->threads, 0, trap,
				     TRAPPED_FILLER);
	}
}

static double parse_number(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || *end || !(value >= 0))
		errx(2, "'%s' is not a number from 0 up", text);
	return value;
}

static struct load parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{"threads", required_argument, NULL, 't'},
		{"pin", no_argument, NULL, 'p'},
		{"events", required_argument, NULL, 'n'},
		{"seconds", required_argument, NULL, 's'},
		{"size", required_argument, NULL, 'b'},
		{"rate", required_argument, NULL, 'r'},
		{"tag", required_argument, NULL, 'g'},
		{"wait", no_argument, NULL, 'w'},
		{"then-signal", required_argument, NULL, 'k'},
		{"at-step", required_argument, NULL, 'a'},
		{"then-spin", no_argument, NULL, 'i'},
		{"then-sleep", no_argument, NULL, 'l'},
		{"filler", required_argument, NULL, 'f'},
		{"undumpable", no_argument, NULL, 'u'},
		{0},
	};
	struct load load = {.threads = 1, .seconds = 60, .size = 32, .filler_byte = 'x'};
	bool counted = false, timed = false;

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		double value = optarg ? parse_number(optarg) : 0;

		switch (option) {
		case 't':
			load.threads = (unsigned)value;
			break;
		case 'p':
			load.pin = true;
			break;
		case 'n':
			load.events = (uint64_t)value;
			counted = true;
			break;
		case 's':
			load.seconds = value;
			timed = true;
			break;
		case 'b':
			load.size = (uint32_t)value;
			break;
		case 'r':
			load.rate = value;
			break;
		case 'g':
			load.tag = (uint32_t)value;
			break;
		case 'w':
			load.wait = true;
			break;
		case 'k':
			load.mishap.signal = (int)value;
			break;
		case 'a':
			load.mishap.step = (unsigned)value;
			break;
		case 'i':
			load.mishap.lingering = MISHAP_SPINS;
			break;
		case 'l':
			load.mishap.lingering = MISHAP_SLEEPS;
			break;
		case 'f':
			load.filler_byte = (char)value;
			break;
		case 'u':
			prctl(PR_SET_DUMPABLE, 0);
			break;
		default:
			fputs(usage, stderr);
			exit(2);
		}
	}
	if (!counted)
		load.events = timed ? UINT64_MAX : 1000;
	if (load.threads < 1 || load.threads > MAX_THREADS || load.size < EVENT_OVERHEAD)
		errx(2, "--threads goes from 1 to %d, and --size from %d", MAX_THREADS,
		     EVENT_OVERHEAD);
	return load;
}

static void print_result(const struct load *load, const struct writer *writers, uint64_t elapsed)
{
	uint64_t total = 0;

	printf("{\"threads\": [");
	for (unsigned i = 0; i < load->threads; i++) {
		printf("%s%" PRIu64, i ? ", " : "", writers[i].emitted);
		total += writers[i].emitted;
	}
	printf("], \"events\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"seconds\": %.6f}\n", total,
	       total * load->size, (double)elapsed / ND_SECOND);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct load load = parse_options(argc, argv);
	struct writer writers[MAX_THREADS];
	char line[16];

	load.filler = malloc(load.size);
	if (!load.filler)
		err(1, "allocating the filler");
	memset(load.filler, load.filler_byte, load.size);
	if (load.wait) {
		puts("ready");
		fflush(stdout);
		if (!fgets(line, sizeof(line), stdin))
			load.events = 0;
	}
	signal(SIGINT, on_interrupt);
	signal(SIGTERM, on_interrupt);

	load.start = nd_now();
	for (unsigned i = 0; i < load.threads; i++) {
		writers[i] = (struct writer){.load = &load, .index = i};
		if (pthread_create(&writers[i].thread, NULL, write_events, &writers[i]) != 0)
			errx(1, "cannot start thread %u", i);
	}
	for (unsigned i = 0; i < load.threads; i++)
		pthread_join(writers[i].thread, NULL);
	print_result(&load, writers, nd_now() - load.start);

	if (load.mishap.signal)
		emit_last_event(&load);
	free(load.filler);
	return 0;
}
