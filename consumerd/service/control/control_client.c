/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control/control_client.h"

#include "common/cleanup.h"
#include "common/socket.h"
#include "consumerd/service/process.h"

#include <errno.h>
#include <stdio.h>

enum {
	TIMEOUT_SECONDS = 10
};

static struct nd_control_path path_of(const struct nd_service_settings *settings,
				      const char *suffix)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	struct nd_control_path path;

	if (*settings->control)
		snprintf(path.text, sizeof(path.text), "%s", settings->control);
	else if (geteuid() == 0)
		snprintf(path.text, sizeof(path.text), "/run/numadrain%s/control", suffix);
	else if (runtime && *runtime == '/')
		snprintf(path.text, sizeof(path.text), "%s/numadrain%s/control", runtime, suffix);
	else
		snprintf(path.text, sizeof(path.text), "/tmp/numadrain%s-%u/control", suffix,
			 geteuid());
	return path;
}

struct nd_control_path nd_control_path(const struct nd_service_settings *settings)
{
	return path_of(settings, "");
}

struct nd_control_path nd_collector_control_path(const struct nd_service_settings *settings)
{
	return path_of(settings, "-collector");
}

struct nd_control_path nd_usual_control_path(const struct nd_service_settings *settings)
{
	bool only_collects = *settings->collect.output && settings->relay.collector_count == 0;

	return only_collects ? nd_collector_control_path(settings) : nd_control_path(settings);
}

int nd_control_connect(const char *path, uint32_t kind, struct nd_error *err)
{
	const struct nd_control_request request = {ND_CONTROL_VERSION, kind};
	ND_CLEANUP(nd_closep) int socket = nd_socket_connect(path, err);

	if (socket < 0)
		return socket;

	uid_t owner = nd_socket_peer(socket).uid;
	if (nd_process_is_dying(nd_socket_peer(socket).pid))
		return nd_fail(err, -ECONNREFUSED, "connecting to %s", path);
	if (owner != geteuid() &&
	    (geteuid() != 0 || kind == ND_CONTROL_ATTACH || kind == ND_CONTROL_TAKE_OVER))
		return nd_reject(err, -EPERM, "%s is served by user %u", path, owner);
	nd_socket_set_timeout(socket, TIMEOUT_SECONDS);
	if (nd_socket_send(socket, &request, sizeof(request), err) < 0)
		return nd_wrap(err, "%s", path);
	return nd_take_fd(&socket);
}

int nd_control_request(const char *path, uint32_t kind, struct nd_error *err)
{
	int engine = nd_control_connect(path, kind, err);

	if (engine == -ENOENT || engine == -ECONNREFUSED)
		return nd_reject(err, engine, "no numadrain is running on %s", path);
	if (engine >= 0)
		nd_socket_set_timeout(engine, 0);
	return engine;
}
