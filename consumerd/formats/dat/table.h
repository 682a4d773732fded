/* SPDX-License-Identifier: GPL-2.0-only */
/* Where each CPU's pages lie in one of our files. It is the file's first section, which other
 * readers pass over.
 *
 * A table is written once, before the gaps between its pieces are closed, and they are closed from
 * the last to the first. So at any moment, the file's size tells where the pieces are. */
#pragma once

#include "consumerd/formats/dat/description.h"

enum {
	ND_DAT_TABLE_OFFSET = 48, /* after the file's header and a section's */
};

/* One CPU's pages. */
struct nd_dat_piece {
	uint64_t cpu, offset, size;
};

/* As it is stored. */
struct nd_dat_table {
	struct nd_dat_heading heading;
	uint64_t head_size;   /* the first gap begins here */
	uint64_t spread_size; /* of the file, before any gap was closed */
	uint64_t count;
	/* Before any gap was closed, by rising CPU and offset. None is empty. */
	struct nd_dat_piece pieces[];
};

static inline size_t nd_dat_table_size(uint64_t count)
{
	return sizeof(struct nd_dat_table) + count * sizeof(struct nd_dat_piece);
}

/* With room for every CPU, and no pieces yet. These are the caller's to free, or NULL. */
struct nd_dat_table *nd_dat_table_new(const struct nd_dat_heading *heading, struct nd_error *err);
struct nd_dat_table *nd_dat_table_read(int fd, struct nd_error *err);

/* The chunk that a file says it is of, or 0. */
uint64_t nd_dat_chunk_of(int fd);

/* Durably writes only the heading, so that nd_dat_chunk_of works on a file that gets no table
 * because its pages were copied to another. */
int nd_dat_stamp(int fd, const struct nd_dat_heading *heading, struct nd_error *err);

int nd_dat_table_write(const struct nd_dat_table *table, int fd, struct nd_error *err);

/* Of the gap before a piece, while it is open. */
uint64_t nd_dat_gap_size(const struct nd_dat_table *table, size_t piece);

/* How many gaps, counting from the first, are open in that file. */
int nd_dat_count_open_gaps(const struct nd_dat_table *table, int fd, struct nd_error *err);

/* Moves the pieces to where they are in that file now. */
int nd_dat_table_locate(struct nd_dat_table *table, int fd, struct nd_error *err);
