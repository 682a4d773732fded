/* SPDX-License-Identifier: GPL-2.0-only */
/* The tracer counts lost events, but rings are sized in bytes. Only a full CTF decoder can count a
 * packet's events, so babeltrace2 is given a copy of the packet before a stream's largest gap. It
 * runs as a program of its own, within limits, as it aborts or spins on some damaged input. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* Measures the streams that lost most. The others get the largest size found in their channel. */
void nd_report_measure_events(struct nd_report *report);
