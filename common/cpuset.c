/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cpuset.h"

void nd_cpuset_add(struct nd_cpuset *set, unsigned cpu)
{
	CPU_SET_S(cpu, sizeof(set->mask), set->mask);
}

bool nd_cpuset_has(const struct nd_cpuset *set, unsigned cpu)
{
	return CPU_ISSET_S(cpu, sizeof(set->mask), set->mask);
}

unsigned nd_cpuset_count(const struct nd_cpuset *set)
{
	return (unsigned)CPU_COUNT_S(sizeof(set->mask), set->mask);
}
