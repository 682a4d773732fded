/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/handshake.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/engine/placement/sysfs.h"
#include "consumerd/sources/lttng/ust/library.h"
#include "consumerd/sources/lttng/wire/wire.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* A session daemon may be renamed, but still maps liblttng-ctl. */
static bool is_session_daemon(pid_t pid, const char *executable)
{
	ND_CLEANUP(nd_freep) char *maps = nd_sysfs_read("/proc/%d/maps", pid);
	char path[PATH_MAX] = "";

	return (maps && strstr(maps, "/liblttng-ctl.so")) ||
	       (readlink(executable, path, sizeof(path) - 1) > 0 &&
		strstr(basename(path), "sessiond"));
}

/* Leaves `version` empty unless it answers with one. */
static void ask_version(const char *executable, char version[static 64])
{
	char command[64];

	snprintf(command, sizeof(command), "exec %s --version", executable);
	FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): all of it is our own text */
	if (!output)
		return;
	if (fscanf(output, "%63s", version) != 1 || !isdigit((unsigned char)*version))
		*version = '\0';
	pclose(output);
}

static bool is_of_our_dialect(const char *version)
{
	char *end;
	const unsigned long major = strtoul(version, &end, 10);

	return *end == '.' && nd_dialect_covers(nd_dialect, major, strtoul(end + 1, NULL, 10));
}

/* The session daemon is identified by its socket, because our parent may be a wrapper script. It is
 * run as /proc/PID/exe, which is the running version even if an upgrade has replaced the file. */
int nd_handshake_check_version(int error_socket, struct nd_error *err)
{
	char executable[32], version[64] = "";
	const struct ucred peer = nd_socket_peer(error_socket);

	snprintf(executable, sizeof(executable), "/proc/%d/exe", peer.pid);
	if (is_session_daemon(peer.pid, executable))
		ask_version(executable, version);

	if (!*version)
		nd_log_warning(
			"cannot tell the session daemon's version; this numadrain works only with LTTng %s",
			nd_dialect->name);
	else if (!is_of_our_dialect(version))
		return nd_reject(
			err, -EPROTO,
			"lttng-sessiond is version %s, and this numadrain " ND_VERSION
			" was built for LTTng %s; build it again, or install that release's package",
			version, nd_dialect->name);
	return nd_ust_library_check(err);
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
	struct nd_reply ready;

	nd_wire_put_ready(&ready);
	if (listener < 0 || nd_socket_send(error_socket, ready.bytes, ready.size, err) < 0)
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
