/* SPDX-License-Identifier: GPL-2.0-only */
/* The forms of a report. The caller checks `out` for errors. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

#include <stdio.h>

void nd_report_write_text(const struct nd_report *report, FILE *out);
void nd_report_write_json(const struct nd_report *report, FILE *out);

/* Reads the streams that it draws once more. */
void nd_report_write_html(const struct nd_report *report, FILE *out);

/* Plain text that both the text and the page include. */
void nd_channel_write_summary(const struct nd_report_channel *channel, FILE *out);
void nd_channel_write_cuts(const struct nd_report_channel *channel, FILE *out);
void nd_channel_write_advice(const struct nd_report_channel *channel,
			     const struct nd_reserve_advice *reserve, FILE *out);
void nd_report_write_verdict(const struct nd_report *report, FILE *out);

/* chart.c */

/* Writes HTML and SVG: a row for each of the channel's CPUs, or for the `limit` that lost and
 * stored most. It holds no text from the trace. */
void nd_channel_write_chart(const struct nd_report_channel *channel, size_t limit, FILE *out);
