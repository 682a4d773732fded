/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

#include <stdio.h>

/* Writes HTML and SVG: a row for each of the channel's CPUs, or for the `limit` that lost and
 * stored most. It holds no text from the trace. */
void nd_channel_write_chart(const struct nd_report_channel *channel, size_t limit, FILE *out);
