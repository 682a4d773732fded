/* SPDX-License-Identifier: GPL-2.0-only */
/* TCP sockets. They are non-blocking and close-on-exec, and send small writes at once. */
#pragma once

#include "common/error.h"

#include <sys/socket.h>

/* Begins to connect through `interface`, or by the routing table if that is NULL, and returns the
 * socket. Once that is writable, nd_tcp_result says how it went. */
int nd_tcp_begin_connect(const struct sockaddr *address, socklen_t size, const char *interface,
			 struct nd_error *err);
int nd_tcp_result(int socket, struct nd_error *err);

int nd_tcp_listen(const struct sockaddr *address, socklen_t size, struct nd_error *err);
