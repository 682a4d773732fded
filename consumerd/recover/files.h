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

/* A missing file reads as an empty one. */
int nd_read_whole_file(int folder, const char *name, struct nd_bytes *bytes, struct nd_error *err);

/* At every moment, and after a power cut, the name gives the old bytes or the new. */
int nd_replace_whole_file(int folder, const char *name, const struct nd_bytes *bytes,
			  struct nd_error *err);
