/* SPDX-License-Identifier: GPL-2.0-only */
/* How a consumer that a session daemon has just started gets its two sockets. The session daemon
 * waits for ever for a consumer that exits before connecting, so nothing that can fail may come
 * before connecting to its error socket. Closing that tells the session daemon that its
 * consumer is dead. */
#pragma once

#include "common/error.h"

/* Fails if the other end is a session daemon of another dialect, which gives the same bytes other
 * meanings, or if the library is. */
int nd_handshake_check_version(int error_socket, struct nd_error *err);

int nd_handshake_finish(int error_socket, const char *command_path, int *command_socket,
			int *metadata_socket, struct nd_error *err);
