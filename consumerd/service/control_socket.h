/* SPDX-License-Identifier: GPL-2.0-only */
/* The listening end of the control socket.
 *
 * Threads: that of `loop`. */
#pragma once

#include "consumerd/engine/loop.h"
#include "consumerd/service/control_client.h"

/* All zero is closed. */
struct nd_control_socket {
	void (*connected)(struct nd_control_socket *control, int client); /* takes `client` */

	struct nd_loop *loop;
	struct nd_control_path path;
	struct nd_watch watch;
	struct nd_timer pause;
};

/* Fails with -EADDRINUSE if another engine listens there. */
int nd_control_socket_open(struct nd_control_socket *control, struct nd_loop *loop,
			   const struct nd_service_settings *settings, struct nd_error *err);

/* Removes it. Safe to repeat. */
void nd_control_socket_close(struct nd_control_socket *control);
