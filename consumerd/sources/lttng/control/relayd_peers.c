/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/relayd_peers.h"

#include "common/cleanup.h"

#include <errno.h>
#include <inttypes.h>

static void forget(struct nd_relay *relay)
{
	nd_closep(&relay->control_socket);
	cds_list_del(&relay->link);
	free(relay);
}

static void remote_finished(struct nd_task *task)
{
	forget(ND_CONTAINER_OF(task, struct nd_relay, finished));
}

void nd_relay_release(struct nd_relay *relay)
{
	struct nd_remote *remote = ND_TAKE(relay->remote);

	if (remote)
		remote->ops->release(remote, &relay->finished);
	else if (relay->control_socket >= 0)
		forget(relay);
}

void nd_relays_release_all(struct nd_relays *relays)
{
	struct nd_relay *relay, *next;

	cds_list_for_each_entry_safe(relay, next, &relays->all, link)
		nd_relay_release(relay);
}

static int add_control_socket(struct nd_relays *relays, const struct nd_command *command,
			      int *socket, struct nd_error *err)
{
	struct nd_relay *relay, *next;

	cds_list_for_each_entry_safe(relay, next, &relays->all, link)
		if (relay->id == command->relay || relay->session == command->session)
			nd_relay_release(relay);

	relay = malloc(sizeof(*relay));
	if (!relay)
		return nd_fail(err, -ENOMEM, "recording a relay");
	*relay = (struct nd_relay){
		.id = command->relay,
		.session = command->session,
		.control_socket = nd_take_fd(socket),
		.major = command->relay_socket.major,
		.minor = command->relay_socket.minor,
		.finished.run = remote_finished,
	};
	cds_list_add(&relay->link, &relays->all);
	return 0;
}

static int open_remote(struct nd_relays *relays, struct nd_relay *relay, int *data_socket,
		       struct nd_error *err)
{
	const struct nd_remote_request request = {
		.engine = relays->engine,
		.home = relays->loop,
		.session = relay->session,
		.control = nd_take_fd(&relay->control_socket),
		.data = nd_take_fd(data_socket),
		.major = relay->major,
		.minor = relay->minor,
	};
	int r = relays->open(&request, &relay->remote, err);

	if (r < 0)
		forget(relay);
	return r;
}

int nd_relays_add_socket(struct nd_relays *relays, const struct nd_command *command, int socket,
			 struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int taken = socket;
	struct nd_relay *relay;

	if (!command->relay_socket.for_data)
		return add_control_socket(relays, command, &taken, err);
	cds_list_for_each_entry(relay, &relays->all, link)
		if (relay->id == command->relay && relay->control_socket >= 0)
			return open_remote(relays, relay, &taken, err);
	return nd_reject(err, -EBADMSG, "relay %" PRIu64 " awaits no data socket", command->relay);
}

struct nd_relay *nd_relays_find(struct nd_relays *relays, uint64_t id)
{
	struct nd_relay *relay;

	cds_list_for_each_entry(relay, &relays->all, link)
		if (relay->id == id && relay->remote)
			return relay;
	return NULL;
}

void nd_relays_set_awaited(struct nd_relays *relays, uint64_t session, bool awaited)
{
	struct nd_relay *relay;

	cds_list_for_each_entry(relay, &relays->all, link)
		if (relay->session == session && relay->remote)
			relay->remote->ops->set_awaited(relay->remote, awaited);
}
