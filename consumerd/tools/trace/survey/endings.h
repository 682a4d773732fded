/* SPDX-License-Identifier: GPL-2.0-only */
/* Judges how streams ended, from the dot-files beside them (docs/journal.md). Only an ending that
 * matches its stream proves that nothing is missing after the last packet. Dot-files that an
 * earlier session left in the folder prove nothing. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* Sets `ending` in each of the survey's files, and `ended` in the report. */
void nd_report_judge_endings(struct nd_report *report);

struct nd_cut {
	const char *channel; /* any bytes; "ftrace" for ftrace */
	uint32_t cpu;
	uint64_t since; /* a time as in model.h; 0 if the folder has nothing of the stream */
	uint64_t until; /* ND_OPEN_END, unless the stream went on */
	const char *why;
};

typedef void nd_cut_visitor(void *context, const struct nd_cut *cut);

/* For one folder: an LTTng trace, or an ftrace chunk with any work folder in it. Calls `visit` for
 * each stream that is cut, and for each of ftrace's gaps that no page may tell of. Reads no events,
 * and logs nothing. */
enum nd_ended nd_folder_ended(const char *path, nd_cut_visitor *visit, void *context);
