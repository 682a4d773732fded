/* SPDX-License-Identifier: GPL-2.0-only */
/* A running service's ftrace events, as one cursor. Each drain thread says up to when it has sent
 * all that was in its rings. The *watermark* is the earliest of those times, less a margin for
 * events that were still being written. Events are given up to the watermark. */
#pragma once

#include "consumerd/tools/trace/reading.h"

/* `socket` has asked the service to be followed. Events come within about `latency`. */
int nd_follow_open(struct nd_reading *reading, int socket, uint64_t latency, struct nd_error *err);
