/* SPDX-License-Identifier: GPL-2.0-only */
/* One CPU's pages out of a trace.dat, through a buffer whose size does not depend on the file's. */
#pragma once

#include "common/list.h"
#include "consumerd/formats/dat/description.h"
#include "consumerd/formats/dat/records.h"
#include "consumerd/tools/trace/event.h"
#include "consumerd/tools/trace/ftrace/layout.h"
#include "consumerd/tools/trace/reading.h"

struct nd_dat_page {
	const uint8_t *bytes;
	size_t size;	 /* less than a page where the file is cut short */
	uint64_t offset; /* of the page, or of the compressed block that holds it */
};

struct nd_dat_pages {
	const struct nd_dat_file *file;
	const struct nd_dat_cpu *cpu;
	uint64_t next, end; /* in the file */
	uint64_t shift;	    /* by which an unfinished chunk's pages have moved */
	uint32_t blocks_left;
	bool started;

	struct nd_dat_block batch;
	uint64_t batch_offset;
	size_t used;
};

void nd_dat_pages_init(struct nd_dat_pages *pages, const struct nd_dat_file *file,
		       const struct nd_dat_cpu *cpu);
void nd_dat_pages_deinit(struct nd_dat_pages *pages);

/* Returns 1, or 0 at the end. After a failure, the next call goes on with what can still be read.
 */
int nd_dat_pages_next(struct nd_dat_pages *pages, struct nd_dat_page *page, struct nd_error *err);

/* unfinished.c: the work folder of a chunk that is being recorded, or that a crash left
 * (docs/ftrace-files.md). Nothing in it is changed. */

/* Lists the pages that are there now, and keeps their files open: the chunk may be finished, and
 * its work folder removed, at any moment. Notes the faults of single files. Deinitialize the layout
 * and the description in any case. */
int nd_unfinished_read(struct nd_dat_layout *layout, struct nd_dat_description *description,
		       struct nd_reading *reading, const char *work_folder, struct nd_error *err);

/* Finishing moves a CPU's pages towards the start of their file. Returns how far they have come. */
uint64_t nd_unfinished_shift(const struct nd_dat_cpu *cpu);
