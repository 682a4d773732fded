/* SPDX-License-Identifier: GPL-2.0-only */
/* The work folder of a chunk that is being recorded, or that a crash left (docs/ftrace-files.md).
 * Nothing in it is changed. */
#pragma once

#include "consumerd/formats/dat/description.h"
#include "consumerd/tools/trace/ftrace/layout.h"
#include "consumerd/tools/trace/reading.h"

/* Lists the pages that are there now, and keeps their files open: the chunk may be finished, and
 * its work folder removed, at any moment. Notes the faults of single files. Deinitialize the layout
 * and the description in any case. */
int nd_unfinished_read(struct nd_dat_layout *layout, struct nd_dat_description *description,
		       struct nd_reading *reading, const char *work_folder, struct nd_error *err);

/* Finishing moves a CPU's pages towards the start of their file. Returns how far they have come. */
uint64_t nd_unfinished_shift(const struct nd_dat_cpu *cpu);
