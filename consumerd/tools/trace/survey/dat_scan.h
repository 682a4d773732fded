/* SPDX-License-Identifier: GPL-2.0-only */
/* A trace.dat that has no journals: trace-cmd's, or one of ours that was taken out of its folder.
 * Only its pages tell of losses, so all of it is read, once. */
#pragma once

#include "consumerd/tools/trace/survey/packets.h"

/* What one CPU's pages held. */
struct nd_scanned_pages {
	ND_LIST(struct nd_report_packet) packets; /* stretches of pages */
	ND_LIST(struct nd_loss) gaps;
	uint64_t events, event_bytes;
};

void nd_scanned_pages_free(struct nd_scanned_pages *scanned);

/* Adds each instance as a folder. After a failure, the report has what could be read. */
int nd_dat_scan(struct nd_report *report, const char *path, struct nd_error *err);
