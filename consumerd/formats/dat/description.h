/* SPDX-License-Identifier: GPL-2.0-only */
/* All that a trace.dat needs besides its pages (docs/ftrace-files.md). While a chunk is recorded,
 * it is a file of its own: the heading, the parts before the task names, then lines up to the end:
 * task names, and what the kernel has gained since the chunk began. */
#pragma once

#include "common/error.h"
#include "common/units.h"
#include "consumerd/formats/dat/format.h"

#include <stdbool.h>
#include <stdio.h>

#define ND_DAT_FORMAT "numadrain-ftrace 1\n"

/* An unfinished file has this much room for its head, then a region for each CPU. */
#define ND_DAT_HEAD_ROOM (64 * ND_MIB)
#define ND_DAT_MAX_REGION (64 * ND_GIB)
#define ND_DAT_MAX_PARTS_SIZE (56 * ND_MIB) /* without the task names */

static inline uint64_t nd_dat_region_offset(unsigned cpu, uint64_t region_size)
{
	return ND_DAT_HEAD_ROOM + cpu * region_size;
}

static inline bool nd_dat_is_region_size(uint64_t size)
{
	return size > 0 && size <= ND_DAT_MAX_REGION && size % ND_DAT_HEAD_ROOM == 0;
}

/* As it is stored. */
struct nd_dat_heading {
	char format[24];
	uint64_t chunk; /* when it began, in microseconds since 1970 */
	uint64_t region_size;
	uint32_t page_size, cpu_count;
	uint32_t part_sizes[ND_DAT_PART_COUNT];
	char clock[32];
	char system[280]; /* as `uname -snrm` */
};

struct nd_dat_description {
	struct nd_dat_heading heading;
	char *parts[ND_DAT_PART_COUNT]; /* the contents of trace.dat's sections; from malloc */
};

int nd_dat_heading_check(const struct nd_dat_heading *heading, struct nd_error *err);

/* Reads the file of an unfinished chunk. Deinitialize after a failure too. */
int nd_dat_description_read(struct nd_dat_description *description, int fd, struct nd_error *err);

/* The lines that add to a part. A format has its system's name and a space before it, and carriage
 * returns for its newlines. */
#define ND_DAT_SYMBOL_LINE "symbol "
#define ND_DAT_PRINTK_LINE "printk "
#define ND_DAT_FORMAT_LINE "format "

/* Adds such a line, which includes its newline, and may overwrite it. Ignores other lines, and
 * those for which the head has no room. */
int nd_dat_description_add(struct nd_dat_description *description, char *line,
			   struct nd_error *err);

/* Reads as many bytes as the heading gives for that part, and moves `offset` past them. */
int nd_dat_description_read_part(struct nd_dat_description *description, enum nd_dat_part part,
				 int fd, uint64_t *offset, struct nd_error *err);

void nd_dat_description_deinit(struct nd_dat_description *description);

/* task_names.c: task names by process number, gathered over time: the kernel forgets old ones. */

/* Starts as zeros. */
struct nd_task_names {
	void *by_pid; /* for tsearch */
	size_t count;
};

/* Takes a line of saved_cmdlines, "PID NAME". True if it was one, and told something new. */
bool nd_task_names_learn(struct nd_task_names *names, const char *line);

void nd_task_names_print(const struct nd_task_names *names, FILE *out);
void nd_task_names_deinit(struct nd_task_names *names);
