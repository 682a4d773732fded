/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/socket.h"

#include "common/cleanup.h"

#include <errno.h>
#include <string.h>
#include <sys/un.h>

/* Connecting waits only for a listener whose backlog is full. */
enum {
	CONNECT_TIMEOUT_SECONDS = 2
};

static int open_socket(const char *path, struct sockaddr_un *address, struct nd_error *err)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (!memccpy(address->sun_path, path, '\0', sizeof(address->sun_path)))
		return nd_fail(err, -ENAMETOOLONG, "socket %s", path);

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return fd < 0 ? nd_fail(err, -errno, "making a socket for %s", path) : fd;
}

int nd_socket_connect(const char *path, struct nd_error *err)
{
	struct sockaddr_un address;
	ND_CLEANUP(nd_closep) int fd = open_socket(path, &address, err);

	if (fd < 0)
		return fd;
	nd_socket_set_timeout(fd, CONNECT_TIMEOUT_SECONDS);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return nd_fail(err, errno == EAGAIN ? -ETIMEDOUT : -errno, "connecting to %s",
			       path);
	nd_socket_set_timeout(fd, 0);
	return nd_take_fd(&fd);
}

int nd_socket_listen(const char *path, struct nd_error *err)
{
	struct sockaddr_un address;
	ND_CLEANUP(nd_closep) int fd = open_socket(path, &address, err);

	if (fd < 0)
		return fd;
	unlink(path);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return nd_fail(err, -errno, "listening on %s", path);
	return nd_take_fd(&fd);
}

struct ucred nd_socket_peer(int socket)
{
	struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};

	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	return peer;
}

void nd_socket_set_timeout(int socket, unsigned seconds)
{
	const struct timeval timeout = {.tv_sec = seconds};

	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

int nd_socket_send(int socket, const void *data, size_t size, struct nd_error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = TEMP_FAILURE_RETRY(
			send(socket, (const char *)data + done, size - done, MSG_NOSIGNAL));
		if (sent < 0)
			return nd_fail(err, -errno, "sending");
		done += (size_t)sent;
	}
	return 0;
}

int nd_socket_receive(int socket, void *data, size_t size, struct nd_error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(recv(socket, (char *)data + done, size - done, 0));

		if (got > 0)
			done += (size_t)got;
		else if (got < 0 && errno != ECONNRESET)
			return nd_fail(err, -errno, "receiving");
		else if (done == 0)
			return nd_reject(err, -EPIPE, "the peer closed the connection");
		else
			return nd_reject(err, -EBADMSG, "the message ends after %zu of %zu bytes",
					 done, size);
	}
	return 0;
}

void nd_passed_fds_close(struct nd_passed_fds *passed)
{
	while (passed->count > 0)
		nd_closep(&passed->fds[--passed->count]);
}

ssize_t nd_socket_send_some(int socket, const void *data, size_t size,
			    const struct nd_passed_fds *passed, int flags)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(passed->fds))] = {0};
	struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};

	if (passed && passed->count > 0) {
		message.msg_control = control;
		message.msg_controllen = CMSG_SPACE(passed->count * sizeof(int));

		struct cmsghdr *header = CMSG_FIRSTHDR(&message);
		*header = (struct cmsghdr){.cmsg_len = CMSG_LEN(passed->count * sizeof(int)),
					   .cmsg_level = SOL_SOCKET,
					   .cmsg_type = SCM_RIGHTS};
		memcpy(CMSG_DATA(header), passed->fds, passed->count * sizeof(int));
	}

	ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL));
	return sent < 0 ? -errno : sent;
}

ssize_t nd_socket_receive_some(int socket, void *data, size_t size, struct nd_passed_fds *passed,
			       int flags)
{
	_Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(passed->fds))];
	struct msghdr message = {
		.msg_iov = &(struct iovec){data, size},
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));

	*passed = (struct nd_passed_fds){.truncated = message.msg_flags & MSG_CTRUNC};
	if (got < 0)
		return -errno;

	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		passed->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(passed->fds, CMSG_DATA(header), passed->count * sizeof(int));
	}
	return got;
}

int nd_socket_receive_fd(int socket, struct nd_error *err)
{
	ND_CLEANUP(nd_passed_fds_close) struct nd_passed_fds passed;
	ssize_t got = nd_socket_receive_some(socket, &(char){0}, 1, &passed, 0);

	if (got < 0)
		return nd_fail(err, (int)got, "receiving a descriptor");
	if (got == 0)
		return nd_reject(err, -EPIPE, "the peer closed the connection");
	if (passed.count == 0)
		return nd_reject(err, -EBADF, "%s",
				 passed.truncated ? "too many open files to receive a descriptor"
						  : "the expected descriptor was not attached");
	return nd_take_fd(&passed.fds[0]);
}

int nd_socket_send_fd(int socket, int fd, struct nd_error *err)
{
	ssize_t sent = nd_socket_send_some(socket, "", 1,
					   &(struct nd_passed_fds){.count = 1, .fds = {fd}}, 0);

	return sent < 0 ? nd_fail(err, (int)sent, "sending a descriptor") : 0;
}
