/* SPDX-License-Identifier: GPL-2.0-only */
/* A trace.dat as cursors: one for each selected CPU of each instance. The file is open, and its
 * descriptions are in memory, only from the first step of one of them until the last has ended. */
#pragma once

#include "consumerd/tools/trace/clocks.h"
#include "consumerd/tools/trace/reading.h"

/* `path` is a file, or the work folder of an unfinished chunk. */
void nd_recording_open(struct nd_reading *reading, const char *path,
		       const struct nd_clocks *clocks);
