/* SPDX-License-Identifier: GPL-2.0-only */
/* The start of a trace.dat of version 7: its header, our table, the description's parts, and the
 * options that point to them and to each CPU's pages. */
#pragma once

#include "consumerd/formats/dat/table.h"

/* In whole pages. */
uint64_t nd_dat_head_size(const struct nd_dat_heading *heading, uint64_t piece_count);

/* Makes the file readable, and durable. Its table must be in it, and `located` says where its
 * pieces are. */
int nd_dat_head_write(int fd, const struct nd_dat_description *description,
		      const struct nd_dat_table *located, struct nd_error *err);

/* Deinitialize the description after a failure too. */
int nd_dat_head_read(int fd, const struct nd_dat_table *table,
		     struct nd_dat_description *description, struct nd_error *err);
