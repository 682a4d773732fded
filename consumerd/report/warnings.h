/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/report/report.h"

/* For a fault that leaves the figures right. */
void nd_report_warn(struct nd_report *report, const char *format, ...) ND_PRINTF(2, 3);

/* For something that could not be read. */
void nd_report_damage(struct nd_report *report, const char *path, const struct nd_error *err);
