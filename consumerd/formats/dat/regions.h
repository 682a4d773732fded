/* SPDX-License-Identifier: GPL-2.0-only */
/* Turning a file of regions into a trace.dat where it lies. The calls block. */
#pragma once

#include "common/cpuset.h"
#include "consumerd/formats/dat/table.h"

/* A CPU that can have no region has a lone file: this line, zeros up to the offset, its pages. */
#define ND_DAT_LONE_FORMAT "numadrain-pages 1\n"
#define ND_DAT_LONE_OFFSET (4 * ND_KIB)

bool nd_dat_is_lone_file(int fd);

/* Adds to a new table where the pages of these CPUs lie; for a lone file, give its one CPU. It only
 * reads the file. */
int nd_dat_find_pieces(int fd, const struct nd_cpuset *cpus, struct nd_dat_table *table,
		       struct nd_error *err);

/* Of a finished file: raises `times[cpu]` to the time of each CPU's last event. It has room for
 * ND_MAX_CPUS. */
int nd_dat_find_last_times(int fd, uint64_t *times, struct nd_error *err);

/* `cpus` are those that had a region in it. Safe to interrupt and to repeat. Returns 1 if the file
 * system could not close the gaps between them; the file is readable all the same. */
int nd_dat_finish(int fd, const struct nd_dat_description *description,
		  const struct nd_cpuset *cpus, struct nd_error *err);
