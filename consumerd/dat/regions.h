/* SPDX-License-Identifier: GPL-2.0-only */
/* Turning a file of regions into a trace.dat where it lies. The calls block. */
#pragma once

#include "common/cpuset.h"
#include "consumerd/dat/table.h"

/* Adds to a new table where the pages of these CPUs lie. It only reads the file. */
int nd_dat_find_pieces(int fd, const struct nd_cpuset *cpus, struct nd_dat_table *table,
		       struct nd_error *err);

/* `cpus` are those that had a region in it. Safe to interrupt and to repeat. Returns 1 if the file
 * system could not close the gaps between them; the file is readable all the same. */
int nd_dat_finish(int fd, const struct nd_dat_description *description,
		  const struct nd_cpuset *cpus, struct nd_error *err);
