/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control_socket.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#define PAUSE_WITHOUT_DESCRIPTORS (100 * ND_MILLISECOND)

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
static int check_is_free(const char *path, struct nd_error *err)
{
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return nd_reject(err, -EEXIST, "%s exists and is not a socket", path);

	ND_CLEANUP(nd_closep) int other = nd_socket_connect(path, err);
	if (other >= 0)
		return nd_reject(err, -EADDRINUSE, "process %d already serves %s",
				 nd_socket_peer(other).pid, path);
	return other == -ECONNREFUSED ? 0 : other;
}

static void client_arrived(struct nd_watch *watch, uint32_t events)
{
	struct nd_control_socket *control = ND_CONTAINER_OF(watch, struct nd_control_socket, watch);
	int client = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);

	if (client >= 0) {
		control->connected(control, client);
	} else if (errno != EAGAIN) {
		nd_loop_cancel_watch(control->loop, watch);
		nd_loop_set_timer(control->loop, &control->pause, PAUSE_WITHOUT_DESCRIPTORS);
	}
}

static void resume(struct nd_timer *timer)
{
	struct nd_control_socket *control = ND_CONTAINER_OF(timer, struct nd_control_socket, pause);
	struct nd_error ignored; /* the same shortage */

	if (nd_loop_watch(control->loop, &control->watch, control->watch.fd, EPOLLIN, &ignored) < 0)
		nd_loop_set_timer(control->loop, timer, PAUSE_WITHOUT_DESCRIPTORS);
}

int nd_control_socket_open(struct nd_control_socket *control, struct nd_loop *loop,
			   const struct nd_service_settings *settings, struct nd_error *err)
{
	const struct nd_control_path path = nd_control_path(settings);

	if ((!*settings->control && make_usual_folder(path, err) < 0) ||
	    check_is_free(path.text, err) < 0)
		return err->code;

	ND_CLEANUP(nd_closep) int listener = nd_socket_listen(path.text, err);
	if (listener < 0)
		return listener;
	chmod(path.text, 0600); /* each peer is checked as well */
	fcntl(listener, F_SETFL, O_NONBLOCK);
	control->watch.ready = client_arrived;
	control->pause.expire = resume;
	if (nd_loop_watch(loop, &control->watch, listener, EPOLLIN, err) < 0)
		return err->code;
	nd_take_fd(&listener);
	control->loop = loop;
	control->path = path;
	return 0;
}

void nd_control_socket_close(struct nd_control_socket *control)
{
	struct nd_loop *loop = ND_TAKE(control->loop);

	if (!loop)
		return;
	unlink(control->path.text);
	nd_loop_cancel_timer(loop, &control->pause);
	nd_loop_cancel_watch(loop, &control->watch);
	close(control->watch.fd);
}
