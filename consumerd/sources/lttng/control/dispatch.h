/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes one command from the session daemon, carries it out and replies. The session daemon has one
 * in flight for all its sessions and waits for ever, so each gets a reply, and only a snapshot's
 * waits for a disk. */
#pragma once

#include "consumerd/sources/lttng/control/connection.h"

/* Fails only if the conversation cannot go on; with -EPIPE if the session daemon has gone. */
int nd_dispatch_command(struct nd_connection *connection, struct nd_error *err);
