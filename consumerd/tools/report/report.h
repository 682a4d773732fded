/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a report: the survey finds the files, the account of each stream finds its gaps, and the
 * advice sizes rings and the reserve for them. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* `subbuf_count` stands in where a trace does not record it; 0 to have it estimated. Fails only if
 * `path` holds no trace. Deinitialize the report in any case. */
int nd_report_init(struct nd_report *report, const char *path, uint64_t subbuf_count,
		   struct nd_error *err);

/* Only the losses, the endings and what LTTng stored. A folder with no trace gives an empty report.
 */
void nd_report_count(struct nd_report *report, const char *path);

/* The channel that was cut earliest, or NULL. */
const struct nd_report_channel *nd_report_first_cut(const struct nd_report *report);
