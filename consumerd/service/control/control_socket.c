/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control/control_client.h"

#include "common/cleanup.h"
#include "common/socket.h"
#include "consumerd/service/process.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>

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

int nd_control_socket_open(struct nd_control_socket *control, struct nd_loop *loop,
			   const struct nd_service_settings *settings, bool of_collector,
			   pid_t *last_owner, struct nd_error *err)
{
	const struct nd_control_path path =
		of_collector ? nd_collector_control_path(settings) : nd_control_path(settings);

	if ((!*settings->control && make_usual_folder(path, err) < 0) ||
	    check_is_free(path.text, last_owner, err) < 0)
		return err->code;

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
