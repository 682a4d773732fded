/* SPDX-License-Identifier: GPL-2.0-only */
/* Inputs of which we know only what libbabeltrace2 says: a cursor for each port of its source. */
#pragma once

#include "consumerd/tools/trace/reading.h"

/* A live session at lttng-relayd. */
void nd_live_open(struct nd_reading *reading, const char *url);

/* A CTF trace whose packets are not laid out as those of LTTng 2.8 and later. */
void nd_other_trace_open(struct nd_reading *reading, const char *folder);
