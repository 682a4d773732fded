/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/formats/sidecar/journal.h"
#include "consumerd/tools/trace/survey/model.h"
#include "consumerd/tools/trace/survey/packets.h"

#include <fts.h>

/* Adds the trace folders at any depth under `path` to the report, with their stream files and
 * journals. Follows links to files, but none to folders. Fails if there is no trace. */
int nd_report_survey(struct nd_report *report, const char *path, struct nd_error *err);

/* walk.c: a stream's packets in order, through all its files. */

typedef void nd_packet_visitor(void *context, const struct nd_report_file *file,
			       const struct nd_report_packet *packet);

/* Visits a packet once, though snapshots repeat it. Tells `report` of faults, unless it is NULL. */
void nd_stream_walk(const struct nd_report_stream *stream, struct nd_report *report,
		    nd_packet_visitor *visit, void *context);

/* journal.c */

/* Adds the losses, delays, incidents and sizes in a sidecar's journal and ending to the stream,
 * unless they are known to be stale. `report` is told of what cannot be read, if it is not NULL. */
void nd_journals_read(struct nd_report *report, struct nd_report_stream *stream,
		      const struct nd_report_file *file);

/* liveness.c: tells a folder that is being written from one that its writer has abandoned. */

/* Sets `live` and `listed`. `entry` is the folder's, from before its children were listed. */
void nd_folder_look_for_writers(struct nd_report_folder *folder, const FTSENT *entry,
				const FTSENT *children);

/* Whether it has been moved, or has gained or lost files, since it was listed. */
bool nd_folder_has_changed(const struct nd_report_folder *folder);

/* The same, but gives a writer that may be between two files a moment to show itself. */
bool nd_folder_changes_soon(const struct nd_report_folder *folder);

/* warnings.c */

/* For a fault that leaves the figures right. */
void nd_report_warn(struct nd_report *report, const char *format, ...) ND_PRINTF(2, 3);

/* The same as nd_report_damage, unless a file that is being written would look like that. */
void nd_report_unreadable(struct nd_report *report, const struct nd_report_folder *folder,
			  const char *path, const struct nd_error *err);

/* For something that could not be read. */
void nd_report_damage(struct nd_report *report, const char *path, const struct nd_error *err);
