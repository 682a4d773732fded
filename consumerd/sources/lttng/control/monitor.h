/* SPDX-License-Identifier: GPL-2.0-only */
/* A channel's monitor timer: the samples from which the session daemon fires buffer-usage and
 * consumed-size triggers, and rotates by size. */
#pragma once

#include "consumerd/sources/lttng/control/channel.h"

void nd_monitor_start(struct nd_channel *channel);
void nd_monitor_stop(struct nd_channel *channel);

/* Has the streams look for stalls, in each user-space channel that has been written to since. */
void nd_monitor_look_for_stalls(struct nd_channels *channels);
