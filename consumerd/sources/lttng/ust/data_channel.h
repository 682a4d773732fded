/* SPDX-License-Identifier: GPL-2.0-only */
/* A user-space data channel. We allocate its rings, and the session daemon passes them on to
 * programs. No command ends it: it hangs up when all of them have let go. */
#pragma once

#include "consumerd/sources/lttng/control/channel.h"

/* Its streams are started. */
int nd_ust_data_channel_new(struct nd_channel **channel, struct nd_channels *channels,
			    const struct nd_command *command, struct nd_chunk *chunk,
			    struct nd_error *err);

/* False once it has been sent. */
bool nd_ust_data_channel_can_send(struct nd_channel *channel);

/* Sends the channel and its rings to the session daemon. */
int nd_ust_data_channel_send(struct nd_channel *channel, int socket, struct nd_error *err);
