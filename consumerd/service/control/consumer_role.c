/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control/control_server.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/sinks/relayd/relayd.h"
#include "consumerd/sources/lttng/control/connection.h"
#include "consumerd/sources/lttng/control/health.h"

#include <errno.h>

struct role {
	struct nd_connection connection;
	struct nd_watch drop_in;
};

static void stop_requested(struct nd_watch *watch, uint32_t events)
{
	struct role *role = ND_CONTAINER_OF(watch, struct role, drop_in);

	nd_loop_cancel_watch(role->connection.setup.loop, watch);
	nd_connection_leave(&role->connection);
}

static int receive_sockets(int socket, struct nd_connection_setup *setup, struct nd_error *err)
{
	const struct nd_attach_reply reply = {.verdict = ND_ATTACH_ACCEPTED};

	if (nd_socket_send(socket, &reply, sizeof(reply), err) < 0)
		return err->code;
	nd_socket_set_timeout(socket, 0);

	ND_CLEANUP(nd_closep) int commands = nd_socket_receive_fd(socket, err);
	if (commands < 0)
		return commands;
	setup->metadata_socket = nd_socket_receive_fd(socket, err);
	if (setup->metadata_socket < 0)
		return err->code;
	setup->command_socket = nd_take_fd(&commands);
	return 0;
}

static int serve(struct nd_connection_setup *setup, int socket, struct nd_error *err)
{
	struct role role = {.drop_in.ready = stop_requested};

	if (receive_sockets(socket, setup, err) < 0)
		return err->code == -EPIPE ? 0 : err->code; /* the drop-in logs its own error */

	int r = nd_connection_init(&role.connection, setup, err);
	if (r == 0)
		r = nd_loop_watch(setup->loop, &role.drop_in, socket, EPOLLIN, err);
	while (r == 0 && !nd_connection_has_ended(&role.connection))
		nd_loop_step(setup->loop);
	nd_connection_deinit(&role.connection);
	return r;
}

int nd_consumer_role_run(struct nd_engine *engine, struct nd_output *output, int socket,
			 const struct nd_attach_request *request, struct nd_error *err)
{
	struct nd_connection_setup setup = {
		.engine = engine,
		.domain = request->domain,
		.output = output,
		.open_relay = nd_relayd_open,
	};
	struct nd_health *health = NULL;
	struct nd_io *io;

	if (nd_io_sync_new(&io, err) < 0 || nd_loop_new(&setup.loop, io, err) < 0)
		return err->code;
	if (nd_health_start(&health, engine, setup.loop, request->health_path,
			    request->health_group, err) < 0)
		nd_log_warning("health queries will go unanswered: %s", err->text);

	int r = serve(&setup, socket, err);
	nd_health_stop(health);
	nd_loop_free(setup.loop);
	if (r == 0)
		send(socket, "", 1, MSG_NOSIGNAL); /* the drop-in may be dead */
	return r;
}
