/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* Adds the trace folders at any depth under `path` to the report, with their stream files and
 * journals. Follows links to files, but none to folders. Fails if there is no trace. */
int nd_report_survey(struct nd_report *report, const char *path, struct nd_error *err);
