/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control/control_server.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/text.h"
#include "consumerd/service/control/control_client.h"
#include "consumerd/sources/lttng/ust/stand_in.h"

#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#define DELETED " (deleted)"

enum {
	CHECK_PERIOD_MS = 2,
	EXIT_TIME_MS = 50,
};

struct request {
	uint32_t version, insists;
};

struct call {
	struct nd_control_server *server;
	pid_t successor;
};

/* An engine that has just died hangs up too, but then takes no more calls. */
static int explain_silence(const char *path, struct nd_error *err)
{
	poll(NULL, 0, EXIT_TIME_MS);

	ND_CLEANUP(nd_closep) int again = nd_socket_connect(path, err);
	return again < 0 ? again
			 : nd_reject(err, -EPROTO, "it is too old for a hand-over; stop it first");
}

int nd_take_over_ask(const char *path, bool insists, struct nd_error *err)
{
	const struct request request = {nd_attach_version(), insists};
	ND_CLEANUP(nd_closep) int socket = nd_control_connect(path, ND_CONTROL_TAKE_OVER, err);
	struct nd_attach_reply reply;

	if (socket < 0)
		return socket;
	if (nd_socket_send(socket, &request, sizeof(request), err) < 0 ||
	    nd_socket_receive(socket, &reply, sizeof(reply), err) < 0)
		return explain_silence(path, err);
	if (reply.verdict != ND_ATTACH_ACCEPTED)
		return nd_reject(err,
				 reply.verdict == ND_ATTACH_OTHER_VERSION && !reply.is_service
					 ? -EPROTONOSUPPORT
					 : -EADDRINUSE,
				 "%.*s", (int)sizeof(reply.reason), reply.reason);
	return nd_take_fd(&socket);
}

/* An engine that has died meanwhile has left the control socket free too. */
int nd_take_over_get_ready(int socket, struct nd_error *err)
{
	if (nd_ust_stand_ins_prepare(socket, err) < 0 || nd_socket_send(socket, "", 1, err) < 0 ||
	    nd_socket_receive(socket, &(char){0}, 1, err) < 0)
		return err->code == -EPIPE ? 0 : nd_wrap(err, "taking over");
	return 0;
}

static struct nd_attach_reply verdict_on(const struct nd_control_server *server,
					 const struct request *request)
{
	if (server->only_daemon == ND_NO_DAEMON || !server->can_hand_over)
		return (struct nd_attach_reply){ND_ATTACH_NOT_A_SERVICE, false,
						"it is not a service"};
	if (request->version != nd_attach_version())
		return (struct nd_attach_reply){
			ND_ATTACH_OTHER_VERSION, server->is_service,
			"its sessions cannot pass to this version; restart the service, and then lttng-sessiond"};
	if (server->is_service && !request->insists)
		return (struct nd_attach_reply){ND_ATTACH_DIFFERENT, true,
						"to take its place, use `numadrain restart`"};
	return (struct nd_attach_reply){ND_ATTACH_ACCEPTED, server->is_service, ""};
}

static void close_socket(void *argument)
{
	struct nd_control_server *server = argument;

	server->close_socket(server);
}

static void hand_over(void *argument)
{
	const struct call *call = argument;

	call->server->hand_over(call->server, call->successor);
}

int nd_hand_over_answer(struct nd_control_server *server, int socket, struct nd_error *err)
{
	struct call call = {server, nd_socket_peer(socket).pid};
	struct request request;

	if (nd_socket_receive(socket, &request, sizeof(request), err) < 0)
		return err->code;

	const struct nd_attach_reply reply = verdict_on(server, &request);
	nd_socket_set_timeout(socket, 0); /* claiming memory can take long */
	if (nd_socket_send(socket, &reply, sizeof(reply), err) < 0 ||
	    reply.verdict != ND_ATTACH_ACCEPTED)
		return 0;
	if (nd_ust_shapes_send(socket, err) < 0 ||
	    nd_socket_receive(socket, &(char){0}, 1, err) < 0) {
		nd_log_warning("process %d did not take over after all", call.successor);
		return 0;
	}
	nd_loop_call(server->loop, close_socket, server);
	if (nd_socket_send(socket, "", 1, err) == 0)
		nd_socket_receive(socket, &(char){0}, 1, err);
	nd_loop_call(server->loop, hand_over, &call);
	return 0;
}

/* systemd's watchdog is for the process that WATCHDOG_PID names, or for any if there is none. */
static char **successor_environment(void)
{
	size_t count = 0;

	while (environ[count])
		count++;

	char **copy = (char **)calloc(count + 1, sizeof(*copy)), **next = copy;
	for (size_t i = 0; copy && i < count; i++)
		if (!nd_starts_with(environ[i], "WATCHDOG_PID="))
			*next++ = environ[i];
	return copy;
}

/* An upgrade has put a new file at the path of ours. */
static int spawn(const struct nd_control_server *server, pid_t *successor, struct nd_error *err)
{
	char path[PATH_MAX] = "";
	char *arguments[] = {path,
			     "run",
			     "--take-over",
			     server->config_path ? "-c" : NULL,
			     (char *)server->config_path,
			     NULL};
	ND_CLEANUP(nd_freep) char **environment = successor_environment();

	if (!server->is_service || server->only_daemon == ND_NO_DAEMON)
		return nd_reject(err, -EINVAL, "it is not a service that `numadrain run` started");
	if (getpid() == 1)
		return nd_reject(err, -EINVAL,
				 "it is process 1, whose end would be its successor's too");
	if (!environment || readlink("/proc/self/exe", path, sizeof(path) - 1) < 0)
		return nd_fail(err, -errno, "finding its own program");

	char *suffix = path + strlen(path) - MIN(strlen(path), strlen(DELETED));
	if (strcmp(suffix, DELETED) == 0)
		*suffix = '\0';

	int r = posix_spawn(successor, path, NULL, NULL, arguments, environment);
	return r ? nd_fail(err, -r, "running %s", path) : 0;
}

static int await_successor(const struct nd_control_server *server, pid_t successor,
			   struct nd_error *err)
{
	while (server->departure != ND_DEPARTURE_HANDS_OVER) {
		if (server->departure == ND_DEPARTURE_STOPS)
			return nd_reject(err, -ESHUTDOWN, "it is stopping");
		if (waitpid(successor, NULL, WNOHANG) != 0)
			return nd_reject(
				err, -ECHILD,
				"the new engine did not start; the service's log has the reason");
		poll(NULL, 0, CHECK_PERIOD_MS);
	}
	return 0;
}

int nd_hand_over_start_successor(struct nd_control_server *server, int socket, struct nd_error *err)
{
	struct nd_error outcome = {0};
	pid_t successor = 0;

	if (spawn(server, &successor, &outcome) == 0)
		await_successor(server, successor, &outcome);
	return nd_socket_send(socket, &outcome, sizeof(outcome), err);
}
