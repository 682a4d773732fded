/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/report/report.h"

/* Adds a journal's losses, delays and sizes to the stream. After a failure, the stream has the
 * lines that could be read. */
int nd_journal_read(struct nd_report_stream *stream, const struct nd_report_file *file,
		    struct nd_error *err);
