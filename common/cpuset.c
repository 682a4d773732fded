/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cpuset.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

bool nd_cpuset_is_empty(const struct nd_cpuset *set)
{
	return nd_cpuset_count(set) == 0;
}

struct nd_cpuset nd_cpuset_and(const struct nd_cpuset *a, const struct nd_cpuset *b)
{
	struct nd_cpuset result;

	CPU_AND_S(sizeof(result.mask), result.mask, a->mask, b->mask);
	return result;
}

struct nd_cpuset nd_cpuset_or(const struct nd_cpuset *a, const struct nd_cpuset *b)
{
	struct nd_cpuset result;

	CPU_OR_S(sizeof(result.mask), result.mask, a->mask, b->mask);
	return result;
}

struct nd_cpuset nd_cpuset_minus(const struct nd_cpuset *a, const struct nd_cpuset *b)
{
	struct nd_cpuset result = nd_cpuset_and(a, b);

	CPU_XOR_S(sizeof(result.mask), result.mask, result.mask, a->mask);
	return result;
}

unsigned nd_cpuset_next(const struct nd_cpuset *set, unsigned from)
{
	while (from < ND_MAX_CPUS && !nd_cpuset_has(set, from))
		from++;
	return from;
}

static const char *skip_blanks(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static int parse_cpu(const char **cursor, unsigned *cpu, struct nd_error *err)
{
	const char *start = skip_blanks(*cursor);
	char *end;

	if (!isdigit((unsigned char)*start))
		return nd_reject(err, -EINVAL, "write numbers and ranges, as in 0-3,8");

	unsigned long number = strtoul(start, &end, 10);
	if (number >= ND_MAX_CPUS)
		return nd_reject(err, -ERANGE, "CPU numbers end at %d", ND_MAX_CPUS - 1);
	*cpu = (unsigned)number;
	*cursor = skip_blanks(end);
	return 0;
}

static int parse_range(const char **cursor, struct nd_cpuset *set, struct nd_error *err)
{
	unsigned first = 0;

	if (parse_cpu(cursor, &first, err) < 0)
		return err->code;

	unsigned last = first;
	if (**cursor == '-') {
		++*cursor;
		if (parse_cpu(cursor, &last, err) < 0)
			return err->code;
	}
	if (last < first)
		return nd_reject(err, -EINVAL, "%u-%u runs backwards", first, last);
	for (unsigned cpu = first; cpu <= last; cpu++)
		nd_cpuset_add(set, cpu);
	return 0;
}

static int parse_ranges(const char *cursor, struct nd_cpuset *set, struct nd_error *err)
{
	do {
		if (parse_range(&cursor, set, err) < 0)
			return err->code;
		if (*cursor == '\0')
			return 0;
	} while (*cursor++ == ',');
	return nd_reject(err, -EINVAL, "put commas between numbers and ranges, as in 0-3,8");
}

int nd_cpuset_parse(const char *text, struct nd_cpuset *set, struct nd_error *err)
{
	struct nd_cpuset parsed = {0};

	if (*skip_blanks(text) != '\0' && parse_ranges(text, &parsed, err) < 0)
		return nd_wrap(err, "'%.60s' is not a CPU list", text);
	*set = parsed;
	return 0;
}

struct nd_cpuset_text nd_cpuset_format(const struct nd_cpuset *set)
{
	struct nd_cpuset_text list = {"none"};
	const char *limit = list.text + sizeof(list.text) - sizeof(",8190-8191,...");
	char *end = list.text;

	nd_cpuset_for_each(cpu, set) {
		unsigned first = cpu;

		if (end > limit) {
			strcpy(end, ",...");
			break;
		}
		while (nd_cpuset_has(set, cpu + 1))
			cpu++;
		end += sprintf(end, "%s%u", end == list.text ? "" : ",", first);
		if (cpu > first)
			end += sprintf(end, "-%u", cpu);
	}
	return list;
}
