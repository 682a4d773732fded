/* SPDX-License-Identifier: GPL-2.0-only */
/* trace-cmd writes an instance's table of CPUs after their data, so a file that is cut short has
 * lost it. Where one CPU's pages end can be told from the pages themselves, but not which CPU it
 * was. */
#pragma once

#include "consumerd/tools/trace/ftrace/layout.h"

/* Adds the runs of pages in `section` to the instance, as CPUs without a number. */
void nd_dat_salvage(const struct nd_dat_file *file, struct nd_dat_extent section,
		    uint32_t page_size, struct nd_dat_instance *instance);
