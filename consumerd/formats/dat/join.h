/* SPDX-License-Identifier: GPL-2.0-only */
/* Copying the pages of several files into a new one, without gaps. It blocks. */
#pragma once

#include "common/cpuset.h"
#include "consumerd/formats/dat/description.h"

/* The files are of one chunk. `to` is empty, and durable afterwards. */
int nd_dat_join(int to, const int *from, size_t count, struct nd_error *err);

struct nd_dat_regions {
	int fd;
	const struct nd_cpuset *cpus;
};

/* The same for the files of an unfinished chunk, which stay as they are. Where files are limited in
 * size, it returns 1 if `to` took only a part: call it again with another file and the same `done`,
 * which starts as 0. Without `done`, that is a failure. */
int nd_dat_join_regions(int to, const struct nd_dat_description *description,
			const struct nd_dat_regions *from, size_t count, uint64_t *done,
			struct nd_error *err);

/* Writes a trace.dat that has no pages. */
int nd_dat_write_empty(int to, const struct nd_dat_description *description, struct nd_error *err);
