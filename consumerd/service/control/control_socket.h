/* SPDX-License-Identifier: GPL-2.0-only */
/* The listening end of the control socket.
 *
 * Threads: that of `loop`. */
#pragma once

#include "consumerd/engine/loop/acceptor.h"
#include "consumerd/service/control/control_client.h"

/* All zero is closed. */
struct nd_control_socket {
	struct nd_acceptor acceptor; /* set its `connected` */
	struct nd_control_path path;
};

/* Fails with -EADDRINUSE if another engine listens there. */
int nd_control_socket_open(struct nd_control_socket *control, struct nd_loop *loop,
			   const struct nd_service_settings *settings, bool of_collector,
			   struct nd_error *err);

/* Removes it. Safe to repeat. */
void nd_control_socket_close(struct nd_control_socket *control);
