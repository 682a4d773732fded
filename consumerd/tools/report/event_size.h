/* SPDX-License-Identifier: GPL-2.0-only */
/* The tracer counts lost events, but rings are sized in bytes. So the packet before a stream's
 * largest gap is decoded, to find the mean size of an event. */

#include "consumerd/tools/trace/survey/model.h"

/* Measures the streams that lost most. The others get the largest size found in their channel. */
void nd_report_measure_events(struct nd_report *report);
