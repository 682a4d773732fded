/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Opens a regular file, or a link to one, for reading. `size` may be NULL. */
FILE *nd_input_open(const char *path, uint64_t *size, struct nd_error *err);

static inline void nd_input_closep(FILE **file)
{
	if (*file)
		fclose(*file);
	*file = NULL;
}

/* "FOLDER/NAME", from malloc. */
char *nd_path_join(const char *folder, const char *name);

/* True for the work folder of an ftrace chunk that has not been finished. */
bool nd_is_unfinished_recording(const char *folder);
