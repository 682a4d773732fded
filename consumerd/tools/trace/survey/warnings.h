/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* For a fault that leaves the figures right. */
void nd_report_warn(struct nd_report *report, const char *format, ...) ND_PRINTF(2, 3);

/* The same as nd_report_damage, unless a file that is being written would look like that. */
void nd_report_unreadable(struct nd_report *report, const struct nd_report_folder *folder,
			  const char *path, const struct nd_error *err);

/* For something that could not be read. */
void nd_report_damage(struct nd_report *report, const char *path, const struct nd_error *err);
