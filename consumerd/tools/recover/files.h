/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading and replacing files that a crash, or anybody, may have left in any state. */
#pragma once

#include "common/file.h"

#include <stdbool.h>
#include <stdint.h>

/* From malloc, with a zero after the last byte. `data` is NULL if there is nothing. */
struct nd_bytes {
	char *data;
	size_t size;
};

void nd_bytes_deinit(struct nd_bytes *bytes);
void nd_bytes_append(struct nd_bytes *bytes, const void *more, size_t size);
bool nd_bytes_start_with(const struct nd_bytes *bytes, const void *start, size_t size);

bool nd_is_all_zeros(const void *bytes, size_t size);

int nd_write_at(int fd, const void *bytes, size_t size, uint64_t offset, struct nd_error *err);

int nd_flush(int fd, struct nd_error *err);

/* Moves `*end` on, to just after the last byte before `limit` that is not a zero. */
int nd_find_end_of_data(int fd, uint64_t *end, uint64_t limit, struct nd_error *err);

/* Copies that range of `from` to the empty file `to`, leaving holes for blocks of zeros. */
int nd_copy_sparsely(int from, uint64_t offset, uint64_t size, int to, struct nd_error *err);

/* A missing file reads as an empty one. */
int nd_read_whole_file(int folder, const char *name, struct nd_bytes *bytes, struct nd_error *err);

/* Replaces a file atomically: even after a power cut, it has its old contents or the new. */
typedef int nd_file_filler(int fd, const void *context, struct nd_error *err);
int nd_put_file(int folder, const char *name, mode_t mode, nd_file_filler *fill,
		const void *context, struct nd_error *err);

/* The same, keeping the old file's permissions. */
int nd_replace_whole_file(int folder, const char *name, const struct nd_bytes *bytes,
			  struct nd_error *err);
