/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/formats/sidecar/journal.h"
#include "consumerd/tools/trace/survey/model.h"

/* Adds the losses, delays, incidents and sizes in a sidecar's journal and ending to the stream,
 * unless they are known to be stale. `report` is told of what cannot be read, if it is not NULL. */
void nd_journals_read(struct nd_report *report, struct nd_report_stream *stream,
		      const struct nd_report_file *file);
