/* SPDX-License-Identifier: GPL-2.0-only */
/* A folder in memory, for the parsers that read files. */
#pragma once

#include <stddef.h>

/* Empties it, and makes it the working directory. It is removed at exit. */
void scratch_reset(void);

/* Returns a descriptor for reading and writing. */
int scratch_create(const char *name, const void *bytes, size_t size);
void scratch_write(const char *name, const void *bytes, size_t size);
