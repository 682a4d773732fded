/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/socket.h"

#include "common/cleanup.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

static int open_socket(int family, struct nd_error *err)
{
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return nd_fail(err, -errno, "making a socket");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	return fd;
}

int nd_tcp_begin_connect(const struct sockaddr *address, socklen_t size, const char *interface,
			 struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int fd = open_socket(address->sa_family, err);

	if (fd < 0)
		return fd;
	if (interface && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface,
				    (socklen_t)strlen(interface)) < 0)
		return nd_fail(err, -errno, "binding to %s", interface);
	if (connect(fd, address, size) < 0 && errno != EINPROGRESS)
		return nd_fail(err, -errno, "connecting");
	return nd_take_fd(&fd);
}

int nd_tcp_result(int socket, struct nd_error *err)
{
	int code = 0;

	getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)});
	return code ? nd_fail(err, -code, "connecting") : 0;
}

int nd_tcp_listen(const struct sockaddr *address, socklen_t size, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int fd = open_socket(address->sa_family, err);

	if (fd < 0)
		return fd;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	if (bind(fd, address, size) < 0 || listen(fd, SOMAXCONN) < 0)
		return nd_fail(err, -errno, "listening");
	return nd_take_fd(&fd);
}
