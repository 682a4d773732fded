/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/handshake.h"

#include "common/cleanup.h"
#include "common/socket.h"
#include "consumerd/sources/lttng/wire.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

int nd_handshake_begin(const char *error_path, struct nd_error *err)
{
	return nd_socket_connect(error_path, err);
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static bool is_session_daemon(const char *executable)
{
	char path[PATH_MAX] = "";

	return readlink(executable, path, sizeof(path) - 1) > 0 &&
	       starts_with(basename(path), "lttng-sessiond");
}

int nd_handshake_check_version(struct nd_error *err)
{
	char executable[32], command[64], version[64] = "";

	/* Through /proc, which has the running file even if an upgrade has replaced it. */
	snprintf(executable, sizeof(executable), "/proc/%d/exe", getppid());
	if (!is_session_daemon(executable))
		return 0;

	snprintf(command, sizeof(command), "exec %s --version", executable);
	FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): all of it is our own text */
	if (!output)
		return nd_fail(err, -errno, "asking the session daemon for its version");
	bool answered = fscanf(output, "%63s", version) == 1;
	pclose(output);

	if (answered && !starts_with(version, ND_WIRE_SERIES "."))
		return nd_reject(err, -EPROTO,
				 "lttng-sessiond is version %s, and numadrain " ND_VERSION
				 " works only with LTTng " ND_WIRE_SERIES,
				 version);
	return 0;
}

static int accept_from_daemon(int listener, int error_socket, struct nd_error *err)
{
	struct pollfd sockets[] = {{.fd = listener, .events = POLLIN}, {.fd = error_socket}};

	TEMP_FAILURE_RETRY(poll(sockets, ND_ARRAY_SIZE(sockets), -1));
	if (!sockets[0].revents)
		return nd_reject(err, -EPIPE, "the session daemon left before it connected");

	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	return fd < 0 ? nd_fail(err, -errno, "accepting the session daemon") : fd;
}

int nd_handshake_finish(int error_socket, const char *command_path, int *command_socket,
			int *metadata_socket, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int listener = nd_socket_listen(command_path, err);

	if (listener < 0 || nd_wire_send_status(error_socket, ND_STATUS_READY, err) < 0)
		return err->code;

	ND_CLEANUP(nd_closep) int first = accept_from_daemon(listener, error_socket, err);
	if (first < 0)
		return first;
	*metadata_socket = accept_from_daemon(listener, error_socket, err);
	if (*metadata_socket < 0)
		return err->code;
	*command_socket = nd_take_fd(&first);
	return 0;
}
