/* SPDX-License-Identifier: GPL-2.0-only */
/* A trace.dat as cursors: one for each selected CPU of each instance. The file is open, and its
 * descriptions are in memory, only from the first step of one of them until the last has ended. */
#pragma once

#include "consumerd/tools/trace/clocks.h"
#include "consumerd/tools/trace/reading.h"

/* `path` is a file, or the work folder of an unfinished chunk. */
void nd_recording_open(struct nd_reading *reading, const char *path,
		       const struct nd_clocks *clocks);

/* follow.c: a running service's ftrace events, as one cursor. Each drain thread says up to when it
 * has sent all that was in its rings. The *watermark* is the earliest of those times, less a margin
 * for events that were still being written. Events are given up to the watermark. */

/* `socket` has asked the service to be followed. Events come within about `latency`. */
int nd_follow_open(struct nd_reading *reading, int socket, uint64_t latency, struct nd_error *err);
