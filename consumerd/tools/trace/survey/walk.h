/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream's packets in order, through all its files. */
#pragma once

#include "consumerd/tools/trace/survey/packets.h"

typedef void nd_packet_visitor(void *context, const struct nd_report_file *file,
			       const struct nd_report_packet *packet);

/* Visits a packet once, though snapshots repeat it. Tells `report` of faults, unless it is NULL. */
void nd_stream_walk(const struct nd_report_stream *stream, struct nd_report *report,
		    nd_packet_visitor *visit, void *context);
