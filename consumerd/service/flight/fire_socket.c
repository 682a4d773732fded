/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/flight/firing.h"

#include "common/cleanup.h"
#include "common/clock.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Only a socket that was left behind may be replaced. */
static int remove_stale_socket(const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int other = numadrain_open(path);
	int code = errno;
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode) || other >= 0 || code != ECONNREFUSED)
		return nd_reject(err, -EADDRINUSE, "%s is in use", path);
	unlink(path);
	return 0;
}

int nd_fire_socket_open(const char *path, gid_t group, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const int on = 1;

	if (fd < 0)
		return nd_fail(err, -errno, "making a socket for %s", path);
	if (!memccpy(address.sun_path, path, '\0', sizeof(address.sun_path)))
		return nd_fail(err, -ENAMETOOLONG, "socket %s", path);
	if (remove_stale_socket(path, err) < 0)
		return err->code;

	/* The file is made with the socket's mode, less the umask. */
	if (fchmod(fd, 0600) < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof(on)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return nd_fail(err, -errno, "listening on %s", path);
	if (group != ND_NO_GROUP && (lchown(path, (uid_t)-1, group) < 0 ||
				     fchmodat(AT_FDCWD, path, 0660, AT_SYMLINK_NOFOLLOW) < 0))
		return nd_fail(err, -errno, "giving %s to its group", path);
	return nd_take_fd(&fd);
}

/* The stamp is on the wall clock, which may have been set since. */
static uint64_t time_of(const struct timespec *stamp)
{
	uint64_t time = (uint64_t)stamp->tv_sec * ND_SECOND + (uint64_t)stamp->tv_nsec -
			nd_wall_clock_offset();

	return MIN(time, nd_now());
}

bool nd_fire_socket_receive(int socket, struct nd_firing *firing)
{
	/* With no room left, the kernel closes any descriptors that a sender attaches. */
	_Alignas(struct cmsghdr) char
		extras[CMSG_SPACE(sizeof(struct timespec)) + CMSG_SPACE(sizeof(struct ucred))];
	struct msghdr message = {.msg_iov = &(struct iovec){firing->reason, NUMADRAIN_MAX_REASON},
				 .msg_iovlen = 1,
				 .msg_control = extras,
				 .msg_controllen = sizeof(extras)};

	*firing = (struct nd_firing){.cause = ND_FIRED_BY_CALL, .count = 1};
	if (recvmsg(socket, &message, 0) < 0)
		return false;
	for (struct cmsghdr *extra = CMSG_FIRSTHDR(&message); extra;
	     extra = CMSG_NXTHDR(&message, extra))
		if (extra->cmsg_type == SCM_TIMESTAMPNS)
			firing->time = time_of((const struct timespec *)CMSG_DATA(extra));
		else if (extra->cmsg_type == SCM_CREDENTIALS)
			firing->pid = ((const struct ucred *)CMSG_DATA(extra))->pid;
	return true;
}
