/* SPDX-License-Identifier: GPL-2.0-only */
/* One folder of an LTTng trace (a whole trace, a chunk or a snapshot), and how much of it is whole.
 */
#pragma once

#include "consumerd/tools/trace/lttng/whole.h"

struct nd_lttng_folder {
	struct nd_report_folder base;
	ND_LIST(struct nd_report_file) files; /* those that have a whole packet */
	struct nd_whole_part *whole;	      /* of each */
	bool damaged;			      /* or narrowed, so libbabeltrace2 needs a stand-in */
	bool being_written;
	bool has_addresses;   /* that the selection wants names for */
	bool of_other_tracer; /* then it lists no files */
};

/* Notes the faults of selected streams, and how they ended. NULL if nothing in it can be read. */
struct nd_lttng_folder *nd_lttng_folder_survey(struct nd_reading *reading, const char *path);

/* A copy with only the packets of one stream that begin at `since` or later; NULL if there is none.
 */
struct nd_lttng_folder *nd_lttng_folder_rest(const struct nd_lttng_folder *folder,
					     uint64_t stream_class, uint32_t cpu, uint64_t since);

/* Leaves out the packets before the selection's time, where that pays. The library cannot seek, so
 * it then gets copies of the rest. */
void nd_lttng_folder_seek(struct nd_lttng_folder *folder, struct nd_reading *reading);

void nd_lttng_folder_free(struct nd_lttng_folder *folder);

/* Gives a writer a moment to complete its metadata. False once the reading has waited long enough.
 */
bool nd_await_writer(struct nd_reading *reading);

/* That of its events; ND_UNKNOWN_CPU for a ring that all CPUs share. */
uint32_t nd_lttng_file_cpu(const struct nd_report_file *file);
