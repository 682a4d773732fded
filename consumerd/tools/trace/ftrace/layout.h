/* SPDX-License-Identifier: GPL-2.0-only */
/* Where things lie in a trace.dat of version 6 or 7 (trace-cmd.dat.v6(5), trace-cmd.dat.v7(5)). */
#pragma once

#include "common/list.h"
#include "consumerd/formats/dat/format.h"
#include "consumerd/tools/trace/ftrace/scanner.h"

struct nd_dat_cpu {
	uint32_t number; /* may be ND_UNKNOWN_CPU */
	uint32_t page_size;
	struct nd_dat_extent data; /* may reach beyond a file that is cut short */

	/* Events that the kernel counted as lost, but marked in no page. */
	uint64_t dropped;

	struct nd_dat_file own_file; /* open only in an unfinished chunk */
};

struct nd_dat_instance {
	struct nd_dat_name name, clock; /* the top instance's name is empty */
	ND_LIST(struct nd_dat_cpu) cpus;
};

struct nd_dat_layout {
	struct nd_dat_extent parts[ND_DAT_PART_COUNT]; /* of size 0 if absent */
	ND_LIST(struct nd_dat_instance) instances;
	struct nd_dat_name host;

	/* Nanoseconds are (time * multiplier >> shift) + offset. The multiplier is 0 unless the
	 * file gives one. */
	uint32_t multiplier, shift;
	int64_t offset;
	bool dated; /* the offset leads to 1970 */
};

/* Also sets the file's byte order and compression. After a failure, `layout` has what could be
 * read. Deinitialize it in any case. */
int nd_dat_layout_read(struct nd_dat_layout *layout, struct nd_dat_file *file,
		       struct nd_error *err);
void nd_dat_layout_deinit(struct nd_dat_layout *layout);

/* salvage.c: trace-cmd writes an instance's table of CPUs after their data, so a file that is cut
 * short has lost it. Where one CPU's pages end can be told from the pages themselves, but not which
 * CPU it was. */

/* Adds the runs of pages in `section` to the instance, as CPUs without a number. */
void nd_dat_salvage(const struct nd_dat_file *file, struct nd_dat_extent section,
		    uint32_t page_size, struct nd_dat_instance *instance);
