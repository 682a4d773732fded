/* SPDX-License-Identifier: GPL-2.0-only */
/* One folder of an LTTng trace (a whole trace, a chunk or a snapshot), and how much of it is whole.
 */
#pragma once

#include "consumerd/reader/reading.h"
#include "consumerd/report/report.h"

/* What a stream file holds before any damage. */
struct nd_whole_part {
	uint64_t size;
	uint64_t begin, end; /* times */
	bool is_all;
	bool selected;
};

struct nd_lttng_folder {
	struct nd_report_folder base;
	ND_LIST(struct nd_report_file) files; /* those that begin with a whole packet */
	struct nd_whole_part *whole;	      /* of each */
	bool damaged;			      /* so libbabeltrace2 would refuse all of it */
	bool monotonic;			      /* its clock is LTTng's usual one */
};

/* Notes the faults of selected streams. NULL if nothing in it can be read. */
struct nd_lttng_folder *nd_lttng_folder_survey(struct nd_reading *reading, const char *path);
void nd_lttng_folder_free(struct nd_lttng_folder *folder);
