/* SPDX-License-Identifier: GPL-2.0-only */
/* What the journals say of stalled rings. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

#include <stdio.h>

/* Puts a stream's incidents in order of time. Snapshots repeat a salvage, which is kept once. */
void nd_stream_order_incidents(struct nd_report_stream *stream);

bool nd_channel_has_incidents(const struct nd_report_channel *channel);

/* Plain text for both the text and the page. They write nothing if there is nothing to tell. */
void nd_channel_write_incident_totals(const struct nd_report_channel *channel, FILE *out);
void nd_channel_write_incidents(const struct nd_report_channel *channel, FILE *out);
