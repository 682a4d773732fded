/* SPDX-License-Identifier: GPL-2.0-only */
/* Which parts of a stream file are whole packets. After damage, the search goes on at each page,
 * as that is where LTTng's packets begin. */
#pragma once

#include "consumerd/tools/trace/reading.h"
#include "consumerd/tools/trace/survey/model.h"

struct nd_packet_run {
	uint64_t offset, size;
};

/* Starts as zeros. */
struct nd_whole_part {
	ND_LIST(struct nd_packet_run) runs;
	uint64_t size;
	bool is_all;
	uint64_t begin, end; /* times */
	bool selected;
	struct nd_bookmark *bookmark;
};

/* As nd_report_identify_file, but by a later packet if the first is damaged. */
int nd_whole_part_identify(struct nd_report_file *file, struct nd_error *err);

/* Takes only packets that begin at the time `since` or later. `reading` gets the faults; it may be
 * NULL. */
void nd_whole_part_measure(struct nd_whole_part *whole, const struct nd_report_file *file,
			   uint64_t since, struct nd_reading *reading);

/* Only the packets that these times need. */
void nd_whole_part_narrow(struct nd_whole_part *part, const struct nd_report_file *file,
			  uint64_t begin, uint64_t end);

/* Whether the file has a packet that begins at that time, and where. */
bool nd_whole_part_find(const struct nd_report_file *file, uint64_t begin, uint64_t *offset);
