/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/holder.h"

#include "common/child.h"
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/keeper/keeper.h"
#include "consumerd/service/process.h"
#include "consumerd/sources/ftrace/instance/machine.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_SUFFIX ".holder"
#define ENGINE_TIMEOUT (10 * ND_SECOND)

enum {
	LISTENER = STDOUT_FILENO, /* in the holder */
	ANSWER_SECONDS = 10,
};

static int start(const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int listener = nd_socket_listen(path, err);
	struct nd_child child;

	if (listener < 0 || nd_child_spawn_self(&child, ND_HOLDER_COMMAND, &listener, 1, err) < 0)
		return err->code;
	chmod(path, 0600);
	close(child.lifeline); /* it is to outlive us */
	return nd_socket_connect(path, err);
}

/* Each side sends its version. The holder hangs up instead while it has an engine. */
static int greet(int socket, struct nd_error *err)
{
	uint32_t version = ND_KEEPER_VERSION;

	nd_socket_set_timeout(socket, ANSWER_SECONDS);
	if (nd_socket_peer(socket).uid != geteuid())
		return nd_reject(err, -EPERM, "it is another user's");
	if (nd_socket_send(socket, &version, sizeof(version), err) < 0 ||
	    nd_socket_receive(socket, &version, sizeof(version), err) < 0)
		return nd_reject(err, -EBUSY, "another engine has it");
	return version == ND_KEEPER_VERSION ? 0
					    : nd_reject(err, -EPROTO, "it is of another version");
}

static int attach(struct nd_holder *holder, int socket, struct nd_error *err)
{
	struct nd_keeper_message message;

	holder->socket = socket;
	if (socket < 0 || greet(socket, err) < 0 ||
	    nd_state_receive(&holder->state, socket, &message, err) < 0) {
		nd_closep(&holder->socket);
		return err->code;
	}
	holder->begin = message.begin;
	return 0;
}

int nd_holder_find(struct nd_holder *holder, const char *control_path, bool is_needed,
		   bool may_wait, struct nd_error *err)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s" SOCKET_SUFFIX, control_path);

	int r = attach(holder, nd_socket_connect(path, err), err);
	if (r == 0 || (r == -EBUSY && may_wait))
		return r;
	if (r != -ENOENT && r != -ECONNREFUSED && r != -ENAMETOOLONG)
		nd_log_warning("ftrace cannot go on from the last engine: %s: %s", path, err->text);
	if (is_needed && attach(holder, start(path, err), err) < 0)
		nd_log_warning("ftrace and the fire socket will not survive a restart: %s",
			       err->text);
	return 0;
}

struct nd_restarts nd_holder_end_adoption(struct nd_holder *holder)
{
	nd_state_end_adoption(holder->state);
	holder->is_adopted = true;
	return nd_state_restarts(holder->state);
}

/* A start that fails leaves an earlier engine's instance for another try. */
void nd_holder_let_go(struct nd_holder *holder)
{
	const bool stays = holder->stays || (!holder->is_adopted && holder->begin.left_at);

	if (holder->state)
		nd_keeper_tell(holder->socket, stays ? ND_KEEPER_LET_GO : ND_KEEPER_FINISHED, 0);
	if (holder->state && !stays)
		nd_socket_receive(holder->socket, &(char){0}, 1, &(struct nd_error){0});
}

void nd_holder_leave(struct nd_holder *holder)
{
	nd_holder_let_go(holder);
	nd_state_free(ND_TAKE(holder->state));
	nd_closep(&holder->socket);
}

static void admit(struct nd_keeper *keeper)
{
	ND_CLEANUP(nd_closep) int engine = accept4(LISTENER, NULL, NULL, SOCK_CLOEXEC);
	struct nd_error ignored; /* the engine reports it */

	if (engine >= 0 && keeper->engine < 0 && greet(engine, &ignored) == 0)
		nd_keeper_attach(keeper, nd_take_fd(&engine), &ignored);
}

/* A signal that ends the service is meant for it too, once the service has gone. */
static void hold(struct nd_keeper *keeper, int signal_fd)
{
	uint64_t timeout = ENGINE_TIMEOUT, alone_since = nd_now();

	for (;;) {
		struct pollfd also[] = {{.fd = signal_fd, .events = POLLIN},
					{.fd = LISTENER, .events = POLLIN}};
		const enum nd_keeper_event event = nd_keeper_wait(
			keeper, also, keeper->engine < 0 ? alone_since + timeout : ND_NEVER);
		const int signal = also[0].revents ? nd_process_next_signal(signal_fd).number : 0;

		if (event != ND_KEEPER_WOKEN)
			alone_since = nd_now();
		if (signal == SIGINT || signal == SIGTERM)
			timeout = 0;
		if (event == ND_ENGINE_FINISHED ||
		    (keeper->engine < 0 && nd_now() >= alone_since + timeout))
			return;
		if (also[1].revents)
			admit(keeper);
	}
}

void nd_holder_serve(void)
{
	int signal_fd = nd_process_take_over_signals(&(struct nd_error){0});
	struct sockaddr_un address = {0};
	struct stat ours = {0}, now;
	struct nd_keeper keeper;

	prctl(PR_SET_NAME, "numadrain-hold");
	if (getsockname(LISTENER, (struct sockaddr *)&address, &(socklen_t){sizeof(address) - 1}) <
		    0 ||
	    chdir("/") < 0)
		exit(EXIT_FAILURE);
	lstat(address.sun_path, &ours);
	nd_keeper_init(&keeper, -1, -1);
	hold(&keeper, signal_fd);
	if (lstat(address.sun_path, &now) == 0 && now.st_ino == ours.st_ino)
		unlink(address.sun_path);
	close(LISTENER);
	nd_keeper_deinit(&keeper);
	nd_ftrace_reclaim();
	exit(EXIT_SUCCESS);
}
