/* SPDX-License-Identifier: GPL-2.0-only */
/* A set of CPU numbers as a plain value, large enough for any Linux build. */
#pragma once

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
