/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control/control_server.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/sinks/relayd/relayd.h"
#include "consumerd/sources/lttng/control/connection.h"
#include "consumerd/sources/lttng/control/health.h"

#include <errno.h>
#include <poll.h>

struct role {
	struct nd_control_server *server;
	struct nd_connection connection;
	struct nd_watch keeper;
	bool is_to_rest;
	struct nd_task *came_to_rest;
};

static void hand_over(void *server)
{
	((struct nd_control_server *)server)->hand_over(server, 0);
}

/* The host ends this stream when it stops, but only the keeper's death hangs it up. */
static void keeper_spoke(struct nd_watch *watch, uint32_t events)
{
	struct role *role = ND_CONTAINER_OF(watch, struct role, keeper);
	struct pollfd keeper = {.fd = watch->fd};
	struct nd_keeper_message message;
	struct nd_error ignored;
	int r = nd_keeper_receive(watch->fd, &message, &ignored);

	nd_passed_fds_close(&message.passed);
	if (r == 0 && message.head.kind == ND_KEEPER_HAND_OVER) {
		nd_loop_call(role->server->loop, hand_over, role->server);
		return;
	}
	nd_loop_cancel_watch(role->connection.setup.loop, watch);
	role->is_to_rest = r < 0 && poll(&keeper, 1, 0) == 0 &&
			   role->server->departure != ND_DEPARTURE_FINISHES;
	if (!role->is_to_rest)
		nd_connection_leave(&role->connection);
}

/* Some streams may be running by now, and finishing them would end their sessions. */
static _Noreturn void leave_to_another_engine(const struct nd_error *err)
{
	nd_log_error("going on from the last engine: %s", err->text);
	nd_log_flush();
	_exit(EXIT_FAILURE);
}

static int begin(struct role *role, struct nd_connection_setup *setup, pid_t daemon,
		 struct nd_error *err)
{
	struct nd_control_server *server = role->server;

	if (nd_connection_init(&role->connection, setup, err) < 0 && !setup->begin.left_at)
		return err->code;
	if (!role->connection.commands.watched || nd_connection_adopt(&role->connection, err) < 0)
		leave_to_another_engine(err);
	if (!setup->begin.left_at)
		return 0;
	nd_run_mark_note_resumption(&server->run_mark, daemon);
	nd_control_server_note_restarts(server, nd_state_restarts(setup->state));
	nd_log_info("going on for session daemon %d, which had no engine for %.1f ms", daemon,
		    (double)(nd_now() - setup->begin.left_at) / ND_MILLISECOND);
	return 0;
}

/* The drain threads go on using the connection, which is on this thread's stack. */
static _Noreturn void rest(struct role *role)
{
	nd_loop_post(role->server->loop, role->came_to_rest);
	for (;;)
		pause();
}

static void serve(struct role *role, int socket, struct nd_error *err)
{
	struct nd_connection *connection = &role->connection;
	struct nd_loop *loop = connection->setup.loop;

	if (nd_loop_watch(loop, &role->keeper, socket, EPOLLIN, err) < 0)
		leave_to_another_engine(err);
	while (!nd_connection_has_ended(connection)) {
		nd_loop_step(loop);
		if (role->is_to_rest && !connection->closing &&
		    nd_connection_come_to_rest(connection,
					       role->server->departure == ND_DEPARTURE_STOPS,
					       role->server->catch_up_timeout))
			rest(role);
	}
}

static int receive_state(int socket, struct nd_connection_setup *setup, struct nd_error *err)
{
	struct nd_keeper_message message;

	nd_socket_set_timeout(socket, 0);

	int r = nd_state_receive(&setup->state, socket, &message, err);
	if (r == 0 && message.passed.count != ND_CONVERSATIONS + 1)
		r = nd_reject(err, -EBADMSG, "the keeper has no session daemon");
	if (r < 0) {
		nd_passed_fds_close(&message.passed);
		return r;
	}
	setup->begin = message.begin;
	setup->command_socket = message.passed.fds[ND_COMMANDS];
	setup->metadata_socket = message.passed.fds[ND_METADATA_REQUESTS];
	setup->daemon_socket = message.passed.fds[ND_CONVERSATIONS];
	return 0;
}

static int run(struct role *role, struct nd_connection_setup *setup, int socket,
	       const struct nd_attach_request *request, struct nd_error *err)
{
	struct nd_health *health = NULL;
	int r = begin(role, setup, request->daemon_pid, err);

	if (r == 0 && nd_health_start(&health, setup->engine, setup->loop, request->health_path,
				      request->health_group, err) < 0)
		nd_log_warning("health queries will go unanswered: %s", err->text);
	if (r == 0)
		serve(role, socket, err);
	nd_health_stop(health);
	nd_connection_deinit(&role->connection);
	if (r == 0)
		nd_keeper_tell(socket, ND_KEEPER_FINISHED, 0);
	return r;
}

int nd_consumer_role_run(struct nd_control_server *server, int socket,
			 const struct nd_attach_request *request, struct nd_task *came_to_rest,
			 struct nd_error *err)
{
	struct role role = {
		.server = server, .came_to_rest = came_to_rest, .keeper.ready = keeper_spoke};
	struct nd_connection_setup setup = {
		.engine = server->engine,
		.domain = request->domain,
		.output = server->output,
		.open_relay = nd_relayd_open,
		.wait_page = request->wait_page,
	};
	struct nd_io *io;

	if (nd_io_sync_new(&io, err) < 0 || nd_loop_new(&setup.loop, io, err) < 0)
		return err->code;

	int r = receive_state(socket, &setup, err);
	if (r == -EPIPE) /* the keeper only asked, or logs its own error */
		r = 0;
	else if (r == 0)
		r = run(&role, &setup, socket, request, err);
	nd_state_free(setup.state);
	nd_loop_free(setup.loop);
	return r;
}
