/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads one part of a trace.dat from front to back. After its first failure a scanner gives zeros
 * and empty texts, so callers look at `err.code` only in loops and at the end. */
#pragma once

#include "consumerd/tools/trace/ftrace/file.h"

/* Where a part lies, after any section header. */
struct nd_dat_extent {
	uint64_t offset, size;
	bool compressed;
};

struct nd_scanner {
	const struct nd_dat_file *file;
	struct nd_dat_block block; /* of a compressed part */
	uint64_t block_offset;
	uint64_t position, end; /* in the block if there is one, else in the file */
	struct nd_error err;
};

void nd_scanner_init(struct nd_scanner *scanner, const struct nd_dat_file *file,
		     struct nd_dat_extent extent);
void nd_scanner_deinit(struct nd_scanner *scanner);

/* Fails with "<what>, near byte N", unless it has failed already. */
void nd_scanner_reject(struct nd_scanner *scanner, const char *what);

/* Passes on the scanner's failure, if any. */
int nd_scanner_result(const struct nd_scanner *scanner, struct nd_error *err);

void nd_scan_skip(struct nd_scanner *scanner, uint64_t size);
void nd_scan_bytes(struct nd_scanner *scanner, void *bytes, size_t size);
uint64_t nd_scan_number(struct nd_scanner *scanner, size_t size);

struct nd_dat_name {
	char text[256];
};

/* Up to and with a null byte. */
struct nd_dat_name nd_scan_name(struct nd_scanner *scanner);

/* `size` bytes and a null byte, from malloc. */
char *nd_scan_text(struct nd_scanner *scanner, uint64_t size);
