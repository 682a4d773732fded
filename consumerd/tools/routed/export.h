/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies a folder of traces, with routed files in place of their links. It changes no original. */
#pragma once

#include "common/tree.h"

#include <stdint.h>

struct nd_export_totals {
	unsigned files, failed;
	uint64_t bytes;
};

/* `out` must be new or empty. A file that fails is logged and counted, and the rest goes on. */
int nd_export(int folder, const char *path, const char *out, struct nd_export_totals *totals,
	      struct nd_error *err);

/* Whether the entry is the work folder of an ftrace recording that is running, or has crashed. Its
 * files are mostly holes, and of no use one by one. */
bool nd_is_open_work_folder(const struct nd_tree_entry *entry);

/* recording.c: joins the trace-N.dat files of an ftrace chunk, one from each disk, into its
 * trace.dat. That is durable before any of them is deleted, and a later run deletes those that are
 * left. */

/* Returns how many files of the folder it took, and adds their size to `bytes`. */
int nd_gather_recording(int folder, const char *path, uint64_t *bytes, struct nd_error *err);
