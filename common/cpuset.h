/* SPDX-License-Identifier: GPL-2.0-only */
/* A set of CPU numbers as a plain value, large enough for any Linux build. Sets of node numbers,
 * which the kernel writes in the same way, use it too. */
#pragma once

#include "common/error.h"

#include <sched.h>
#include <stdbool.h>

enum {
	ND_MAX_CPUS = 8192
};

/* Give `mask` and sizeof(mask) to the scheduler's calls. */
struct nd_cpuset {
	cpu_set_t mask[ND_MAX_CPUS / CPU_SETSIZE];
};

void nd_cpuset_add(struct nd_cpuset *set, unsigned cpu);
bool nd_cpuset_has(const struct nd_cpuset *set, unsigned cpu);
unsigned nd_cpuset_count(const struct nd_cpuset *set);
bool nd_cpuset_is_empty(const struct nd_cpuset *set);

struct nd_cpuset nd_cpuset_and(const struct nd_cpuset *a, const struct nd_cpuset *b);
struct nd_cpuset nd_cpuset_or(const struct nd_cpuset *a, const struct nd_cpuset *b);
struct nd_cpuset nd_cpuset_minus(const struct nd_cpuset *a, const struct nd_cpuset *b);

/* The lowest member that is at least `from`, or ND_MAX_CPUS. */
unsigned nd_cpuset_next(const struct nd_cpuset *set, unsigned from);

#define nd_cpuset_for_each(cpu, set)                                   \
	for (unsigned cpu = nd_cpuset_next(set, 0); cpu < ND_MAX_CPUS; \
	     cpu = nd_cpuset_next(set, cpu + 1))

/* Reads a list such as "0-3,8". Blanks may surround its parts; blanks alone are the empty set. */
int nd_cpuset_parse(const char *text, struct nd_cpuset *set, struct nd_error *err);

struct nd_cpuset_text {
	char text[160];
};

/* "0-3,8" or "none", for people: a list that does not fit ends in ",...". Use as
 * nd_cpuset_format(set).text within one expression. */
struct nd_cpuset_text nd_cpuset_format(const struct nd_cpuset *set);
