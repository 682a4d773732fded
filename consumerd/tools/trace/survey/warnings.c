/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/survey.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/tools/trace/words.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

enum {
	MAX_KEPT = 100
};

void nd_report_warn(struct nd_report *report, const char *format, ...)
{
	char text[PATH_MAX + sizeof(struct nd_error)];
	va_list arguments;

	if (report->depth != ND_REPORT_FULL)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	ND_CLEANUP(nd_freep) char *shown = nd_readable(text);
	nd_log_warning("%s", shown);
	if (report->warnings.count < MAX_KEPT)
		*nd_list_add(&report->warnings) = ND_TAKE(shown);
}

void nd_report_damage(struct nd_report *report, const char *path, const struct nd_error *err)
{
	nd_report_warn(report, "%s: %s", path, err->text);
	report->incomplete = true;
}

void nd_report_unreadable(struct nd_report *report, const struct nd_report_folder *folder,
			  const char *path, const struct nd_error *err)
{
	bool is_torn = err->code == -ENODATA || err->code == -EBADMSG;

	if (!(is_torn && folder->live) &&
	    !((is_torn || err->code == -ENOENT) && nd_folder_has_changed(folder)))
		nd_report_damage(report, path, err);
}
