/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control/control_client.h"

#include "common/cleanup.h"
#include "common/socket.h"
#include "consumerd/service/process.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

/* One of the usual places is in /tmp, where anybody could have made it first. */
static int make_usual_folder(struct nd_control_path path, struct nd_error *err)
{
	const char *folder = dirname(path.text);
	struct stat status;

	if ((mkdir(folder, 0700) < 0 && errno != EEXIST) || lstat(folder, &status) < 0)
		return nd_fail(err, -errno, "making %s", folder);
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
		return nd_reject(err, -EPERM, "%s is not a folder of this user's", folder);
	return 0;
}

/* Only a socket that was left behind may be replaced. */
static int check_is_free(const char *path, pid_t *last_owner, struct nd_error *err)
{
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return nd_reject(err, -EEXIST, "%s exists and is not a socket", path);

	ND_CLEANUP(nd_closep) int other = nd_socket_connect(path, err);
	if (other < 0)
		return other == -ECONNREFUSED ? 0 : other;
	*last_owner = nd_socket_peer(other).pid;
	if (nd_process_is_dying(*last_owner))
		return 0;
	return nd_reject(err, -EADDRINUSE, "process %d already serves %s", *last_owner, path);
}

/* An engine that is stopping has no socket, yet still has its spool and its ports. So each locks a
 * range of the socket's folder until it ends. The range's start stands for the socket's name, and
 * its length is the process ID. Returns that of another engine, or 0. */
static pid_t mark_folder(struct nd_control_path path)
{
	const char *name = strrchr(path.text, '/') ?: path.text;
	const off_t start = (off_t)(XXH3_64bits(name, strlen(name)) >> 34 << 32);
	struct flock other = {.l_type = F_WRLCK, .l_start = start, .l_len = 1};
	struct flock own = {.l_type = F_RDLCK, .l_start = start, .l_len = getpid()};
	const int folder =
		open(dirname(path.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC); /* never closed */

	if (fcntl(folder, F_OFD_GETLK, &other) < 0)
		return 0;
	fcntl(folder, F_OFD_SETLK, &own);
	return other.l_type == F_UNLCK ? 0 : (pid_t)other.l_len;
}

int nd_control_socket_open(struct nd_control_socket *control, struct nd_loop *loop,
			   const struct nd_service_settings *settings, bool of_collector,
			   pid_t *last_owner, struct nd_error *err)
{
	const struct nd_control_path path =
		of_collector ? nd_collector_control_path(settings) : nd_control_path(settings);

	if ((!*settings->control && make_usual_folder(path, err) < 0) ||
	    check_is_free(path.text, last_owner, err) < 0)
		return err->code;

	const pid_t stopping = mark_folder(path);
	*last_owner = *last_owner ?: stopping;

	int listener = nd_socket_listen(path.text, err);
	if (listener < 0)
		return listener;
	chmod(path.text, 0600); /* each peer is checked as well */
	control->path = path;
	return nd_acceptor_start(&control->acceptor, loop, listener, 0, err);
}

void nd_control_socket_close(struct nd_control_socket *control)
{
	if (control->acceptor.loop)
		unlink(control->path.text);
	nd_acceptor_stop(&control->acceptor);
}
