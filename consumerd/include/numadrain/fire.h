/* SPDX-License-Identifier: GPL-2.0-only */
/* Fires numadrain's flight recorder from a program, even from a real-time thread or a signal
 * handler. It needs no library.
 *
 *	int recorder = numadrain_open(NULL);            at start-up
 *	if (late)
 *		numadrain_fire(recorder, "late cycle");
 *
 * A firing is one datagram to a Unix socket, with the reason as its text. The kernel adds the time
 * and the process. */
#ifndef NUMADRAIN_FIRE_H
#define NUMADRAIN_FIRE_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Of a longer reason, this much is kept. */
#define NUMADRAIN_MAX_REASON 255

/* Not for a real-time thread. `path` is the `socket` key; NULL means $NUMADRAIN_FIRE, which
 * `numadrain record` sets, or else the usual place for this user. Returns a descriptor to close
 * when done, or -1 and sets errno. */
static inline int numadrain_open(const char *path)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	struct sockaddr_un address;
	size_t room = sizeof(address.sun_path);
	int length, fd, failure;

	memset(&address, 0, sizeof(address));
	address.sun_family = AF_UNIX;
	if (!path)
		path = getenv("NUMADRAIN_FIRE");
	if (path)
		length = snprintf(address.sun_path, room, "%s", path);
	else if (geteuid() == 0)
		length = snprintf(address.sun_path, room, "/run/numadrain/control.fire");
	else if (runtime && *runtime == '/')
		length = snprintf(address.sun_path, room, "%s/numadrain/control.fire", runtime);
	else
		length = snprintf(address.sun_path, room, "/tmp/numadrain-%u/control.fire",
				  geteuid());
	if ((size_t)length >= room) {
		errno = ENAMETOOLONG;
		return -1;
	}

	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	failure = errno;
	close(fd);
	errno = failure;
	return -1;
}

/* One system call, which never waits for numadrain. `reason` may be NULL. Returns 0, or -1 and sets
 * errno: EAGAIN if numadrain has yet to read earlier firings, EBADF if `recorder` is -1, and
 * ECONNREFUSED or ENOTCONN if numadrain has stopped since it was opened. */
static inline int numadrain_fire(int recorder, const char *reason)
{
	size_t length = reason ? strlen(reason) : 0;

	if (length > NUMADRAIN_MAX_REASON)
		length = NUMADRAIN_MAX_REASON;
	return send(recorder, reason, length, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -1 : 0;
}

#endif
