/* SPDX-License-Identifier: GPL-2.0-only */
/* ftrace recordings, for a report. Each CPU's pages in a file count as a stream file, and stretches
 * of them as packets. Their losses are all in the journals. */
#pragma once

#include "consumerd/report/walk.h"

/* Adds the file's CPUs, and fills in the folder's metadata. */
void nd_recording_survey(struct nd_report *report, struct nd_report_folder *folder,
			 const char *name);

/* `sequence` numbers the packets, from file to file. */
int nd_recording_walk(const struct nd_report_file *file, uint64_t *sequence,
		      nd_packet_visitor *visit, void *context, struct nd_error *err);

/* Of the sample's events; 0 if it cannot be told. */
double nd_recording_event_size(const struct nd_report_onset *onset);
