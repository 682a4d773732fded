/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/report/report.h"

/* Adds a journal's losses, delays, incidents and sizes to the stream. The report is told of what
 * cannot be read. */
void nd_journal_read(struct nd_report *report, struct nd_report_stream *stream,
		     const struct nd_report_file *file);
