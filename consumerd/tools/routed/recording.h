/* SPDX-License-Identifier: GPL-2.0-only */
/* Joins the trace-N.dat files of an ftrace chunk, one from each disk, into its trace.dat. That is
 * durable before any of them is deleted, and a later run deletes those that are left. */
#pragma once

#include "common/tree.h"

#include <stdint.h>

/* Returns how many files of the folder it took, and adds their size to `bytes`. */
int nd_gather_recording(int folder, const char *path, uint64_t *bytes, struct nd_error *err);
