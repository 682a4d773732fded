/* SPDX-License-Identifier: GPL-2.0-only */
/* A live session at an lttng-relayd, as one cursor. It ends when the session is destroyed. */
#pragma once

#include "consumerd/reader/reading.h"

/* `url` must outlast the reading. */
void nd_live_open(struct nd_reading *reading, const char *url);
