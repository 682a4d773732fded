/* SPDX-License-Identifier: GPL-2.0-only */
/* Blocking Unix stream sockets. Every descriptor made here is close-on-exec. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <sys/socket.h>

/* These return a descriptor. Listening replaces whatever is at `path`. */
int nd_socket_connect(const char *path, struct nd_error *err);
int nd_socket_listen(const char *path, struct nd_error *err);

/* Who connected or listens at the other end; a uid of -1 if that is not known. */
struct ucred nd_socket_peer(int socket);

/* For each later send and receive; 0 waits for ever. */
void nd_socket_set_timeout(int socket, unsigned seconds);

int nd_socket_send(int socket, const void *data, size_t size, struct nd_error *err);

/* Reads exactly `size` bytes. Fails with -EPIPE if the peer closed before the first of them, and
 * with -EBADMSG if it closed part-way. */
int nd_socket_receive(int socket, void *data, size_t size, struct nd_error *err);

enum {
	ND_MAX_PASSED_FDS = 3
};

struct nd_passed_fds {
	unsigned count;
	int fds[ND_MAX_PASSED_FDS];
	bool truncated; /* more were sent than could be received */
};

void nd_passed_fds_close(struct nd_passed_fds *passed);

/* One sendmsg or recvmsg, with descriptors. They return the bytes moved, or a negative errno. */
ssize_t nd_socket_send_some(int socket, const void *data, size_t size,
			    const struct nd_passed_fds *passed, int flags);
ssize_t nd_socket_receive_some(int socket, void *data, size_t size, struct nd_passed_fds *passed,
			       int flags);

/* Reads one byte and returns the descriptor attached to it; -EBADF if it has none. */
int nd_socket_receive_fd(int socket, struct nd_error *err);
int nd_socket_send_fd(int socket, int fd, struct nd_error *err);

/* tcp.c: TCP sockets. They are non-blocking and close-on-exec, and send small writes at once. */

/* Begins to connect through `interface`, or by the routing table if that is NULL, and returns the
 * socket. Once that is writable, nd_tcp_result says how it went. */
int nd_tcp_begin_connect(const struct sockaddr *address, socklen_t size, const char *interface,
			 struct nd_error *err);
int nd_tcp_result(int socket, struct nd_error *err);

int nd_tcp_listen(const struct sockaddr *address, socklen_t size, struct nd_error *err);
