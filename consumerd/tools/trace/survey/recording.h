/* SPDX-License-Identifier: GPL-2.0-only */
/* ftrace recordings, for a report. Each CPU's pages in a file count as a stream file, and stretches
 * of them as packets. Their losses are all in the journals. */
#pragma once

#include "consumerd/tools/trace/survey/packets.h"
#include "consumerd/tools/trace/survey/survey.h"

enum {
	ND_PAGES_PER_PACKET = 64
};

/* Fills in the folder's metadata: from these names, or from a work folder's description. */
void nd_recording_describe(struct nd_report_folder *folder, const char *host, const char *clock);
void nd_recording_describe_unfinished(struct nd_report_folder *folder);

/* Whether it is called *.dat and begins as a trace.dat does. */
bool nd_is_named_recording(const char *path);

/* Adds the file's CPUs, and describes the folder. False if numadrain did not record it. */
bool nd_recording_survey(struct nd_report *report, struct nd_report_folder *folder,
			 const char *path);

/* `sequence` numbers the packets, from file to file. */
int nd_recording_walk(const struct nd_report_file *file, uint64_t *sequence,
		      nd_packet_visitor *visit, void *context, struct nd_error *err);

/* The time of the CPU's last event in that file; 0 if it cannot be told. */
uint64_t nd_recording_end(const struct nd_report_file *file);

/* Of the sample's events; 0 if it cannot be told. */
double nd_recording_event_size(const struct nd_report_onset *onset);

/* dat_scan.c: a trace.dat that has no journals: trace-cmd's, or one of ours that was taken out of
 * its folder. Only its pages tell of losses, so all of it is read, once. */

/* What one CPU's pages held. */
struct nd_scanned_pages {
	ND_LIST(struct nd_report_packet) packets; /* stretches of pages */
	ND_LIST(struct nd_loss) gaps;
	uint64_t events, event_bytes;
};

void nd_scanned_pages_free(struct nd_scanned_pages *scanned);

/* Adds each instance as a folder. After a failure, the report has what could be read. */
int nd_dat_scan(struct nd_report *report, const char *path, struct nd_error *err);
