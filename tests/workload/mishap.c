/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/workload/mishap.h"

#include "common/clock.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define MAX_LINGERING (120 * ND_SECOND)

static struct mishap planned;
static volatile sig_atomic_t released;
static char *trap;

static void on_release(int signal)
{
	released = 1;
}

static void plan(const struct mishap *mishap)
{
	planned = *mishap;
	signal(SIGUSR1, on_release);
}

static void befall(void)
{
	uint64_t end = nd_now() + MAX_LINGERING;

	raise(planned.signal);
	while (planned.lingering != MISHAP_PASSES && !released && nd_now() < end)
		if (planned.lingering == MISHAP_SLEEPS)
			usleep(100000);
}

static void on_fault(int signal)
{
	befall();
	mprotect(trap, 1, PROT_READ); /* if it only stopped us, let the event finish */
}

const char *mishap_set_trap(const struct mishap *mishap)
{
	plan(mishap);
	trap = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (trap == MAP_FAILED)
		err(1, "mapping the trap");
	signal(SIGSEGV, on_fault);
	return trap;
}

#ifdef __x86_64__
enum {
	TRAP_FLAG = 0x100,
	WRITE_POSITION_AT = 128,
	PACKET_SIZE_AT = 104,
	PACKET_COUNT_AT = 112,
	DATA_AT = 240,
};

/* What an event can change: the tables at both ends of the file, and two packets. */
static struct part {
	const uint8_t *bytes;
	uint8_t *seen;
	size_t size;
} parts[4];
static volatile sig_atomic_t stepping;

static uint64_t word_at(const uint8_t *ring, size_t offset)
{
	uint64_t word;

	memcpy(&word, ring + offset, sizeof(word));
	return word;
}

static void remember(struct part *part, const uint8_t *bytes, size_t size)
{
	*part = (struct part){bytes, malloc(size), size};
	if (!part->seen)
		err(1, "copying the ring");
	memcpy(part->seen, bytes, size);
}

/* In its first lap, a packet is in the sub-buffer of its own number. */
static void remember_ring(const uint8_t *ring, size_t file_size)
{
	uint64_t size = word_at(ring, PACKET_SIZE_AT), count = word_at(ring, PACKET_COUNT_AT);
	uint64_t data = word_at(ring, DATA_AT), open = word_at(ring, WRITE_POSITION_AT) / size;
	uint64_t tail = data + count * size;

	if (open + 1 >= count)
		errx(1, "--at-step needs a ring in its first lap");
	remember(&parts[0], ring, data);
	remember(&parts[1], ring + data + open * size, size);
	remember(&parts[2], ring + data + (open + 1) * size, size);
	remember(&parts[3], ring + tail, file_size - tail);
}

/* The one that has been written to most. */
static void find_ring(void)
{
	FILE *map = fopen("/proc/self/maps", "re");
	uint8_t *start, *end, *ring = NULL, *ring_end = NULL;
	char line[512];

	while (map && fgets(line, sizeof(line), map)) {
		if (!strstr(line, " rw-s ") ||
		    sscanf(line, "%p-%p", (void **)&start, (void **)&end) != 2 ||
		    memcmp(start, "\x17\x7b\xf1\x77", 4) != 0)
			continue;
		if (!ring || word_at(start, WRITE_POSITION_AT) > word_at(ring, WRITE_POSITION_AT)) {
			ring = start;
			ring_end = end;
		}
	}
	if (!ring)
		errx(1, "there is no ring to watch");
	fclose(map);
	remember_ring(ring, ring_end - ring);
}

static int has_changed(void)
{
	int changed = 0;

	for (struct part *part = parts; part < parts + sizeof(parts) / sizeof(*parts); part++) {
		if (memcmp(part->seen, part->bytes, part->size) != 0) {
			memcpy(part->seen, part->bytes, part->size);
			changed = 1;
		}
	}
	return changed;
}

static void on_step(int signal, siginfo_t *info, void *context)
{
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];

	if (stepping && has_changed() && --planned.step == 0) {
		stepping = 0;
		befall();
	}
	*flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

void mishap_begin_stepping(const struct mishap *mishap)
{
	plan(mishap);
	find_ring();
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO},
		  NULL);
	stepping = 1;
	raise(SIGTRAP);
}

void mishap_end_stepping(void)
{
	stepping = 0;
}
#else
void mishap_begin_stepping(const struct mishap *mishap)
{
	errx(2, "--at-step is for x86-64");
}

void mishap_end_stepping(void)
{
}
#endif
