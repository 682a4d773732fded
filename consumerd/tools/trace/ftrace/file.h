/* SPDX-License-Identifier: GPL-2.0-only */
/* The bytes of a trace.dat: their order, their compression, and reading within bounds. Nothing in
 * the file is trusted. */
#pragma once

#include "common/error.h"
#include "consumerd/formats/dat/number.h"

#include <stdio.h>

enum nd_dat_compression {
	ND_DAT_PLAIN,
	ND_DAT_ZSTD,
	ND_DAT_ZLIB,
};

struct nd_dat_file {
	FILE *stream; /* NULL while closed */
	uint64_t size;
	bool big_endian;
	enum nd_dat_compression compression;
};

/* Reads all of `size`, or fails. */
int nd_dat_read(const struct nd_dat_file *file, uint64_t offset, void *bytes, size_t size,
		struct nd_error *err);

/* What a compressed block held. Starts as zeros; free `bytes`. */
struct nd_dat_block {
	uint8_t *bytes;
	size_t size;
};

/* Expands the block at `*offset`, which must end by `end`, to `limit` bytes at most. Moves
 * `*offset` past it if its extent can be told, even if its contents are damaged. */
int nd_dat_expand(const struct nd_dat_file *file, uint64_t *offset, uint64_t end, size_t limit,
		  struct nd_dat_block *block, struct nd_error *err);
