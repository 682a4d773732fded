/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/relayd_peers.h"

#include "common/cleanup.h"

#include <errno.h>
#include <inttypes.h>

static void forget(struct nd_relayd_peer *peer)
{
	nd_closep(&peer->control_socket);
	cds_list_del(&peer->link);
	nd_slot_free(peer->slot);
	free(peer);
}

static void remote_finished(struct nd_task *task)
{
	forget(ND_CONTAINER_OF(task, struct nd_relayd_peer, finished));
}

void nd_relayd_peer_release(struct nd_relayd_peer *peer)
{
	struct nd_remote_session *remote = ND_TAKE(peer->remote);

	peer->slot->is_released = true;
	if (remote)
		remote->ops->release(remote, &peer->finished);
	else if (peer->control_socket >= 0)
		forget(peer);
}

void nd_relayd_peers_release_all(struct nd_relayd_peers *peers)
{
	struct nd_relayd_peer *peer, *next;

	cds_list_for_each_entry_safe(peer, next, &peers->all, link)
		nd_relayd_peer_release(peer);
}

/* Takes `slot`, which may be NULL. */
static struct nd_relayd_peer *add_peer(struct nd_relayd_peers *peers,
				       struct nd_relayd_peer_slot *slot)
{
	struct nd_relayd_peer *peer = slot ? malloc(sizeof(*peer)) : NULL;

	if (!peer) {
		nd_slot_free(slot);
		return NULL;
	}
	*peer = (struct nd_relayd_peer){
		.slot = slot,
		.id = slot->id,
		.session = slot->session,
		.control_socket = -1,
		.finished.run = remote_finished,
	};
	cds_list_add(&peer->link, &peers->all);
	return peer;
}

static int add_control_socket(struct nd_relayd_peers *peers, const struct nd_command *command,
			      int *socket, struct nd_error *err)
{
	struct nd_relayd_peer *peer, *next;

	cds_list_for_each_entry_safe(peer, next, &peers->all, link)
		if (peer->id == command->peer || peer->session == command->session)
			nd_relayd_peer_release(peer);

	struct nd_relayd_peer_slot *slot = nd_slot_new(nd_state_top(peers->state), sizeof(*slot));
	if (slot)
		*slot = (struct nd_relayd_peer_slot){.id = command->peer,
						     .session = command->session,
						     .major = command->relay_socket.major,
						     .minor = command->relay_socket.minor};
	peer = add_peer(peers, slot);
	if (!peer)
		return nd_fail(err, -ENOMEM, "recording a relay");
	peer->control_socket = nd_take_fd(socket);
	nd_slot_keep_fds(slot, &(struct nd_passed_fds){.count = 1, .fds = {peer->control_socket}});
	nd_slot_publish(slot, ND_SLOT_RELAYD_PEER);
	return 0;
}

static int open_remote(struct nd_relayd_peers *peers, struct nd_relayd_peer *peer, int *data_socket,
		       struct nd_error *err)
{
	const struct nd_remote_request request = {
		.engine = peers->engine,
		.home = peers->loop,
		.session = peer->session,
		.control = nd_take_fd(&peer->control_socket),
		.data = nd_take_fd(data_socket),
		.kept = nd_slot_as_parent(peer->slot),
		.major = peer->slot->major,
		.minor = peer->slot->minor,
	};
	int r = peers->open(&request, &peer->remote, err);

	if (r < 0)
		forget(peer);
	return r;
}

int nd_relayd_peers_adopt(struct nd_relayd_peers *peers, struct nd_error *err)
{
	const struct nd_slot_parent top = nd_state_top(peers->state);

	for (struct nd_relayd_peer_slot *slot = NULL;
	     (slot = nd_slot_next(top, ND_SLOT_RELAYD_PEER, slot));) {
		struct nd_relayd_peer *peer = add_peer(peers, slot);

		if (!peer)
			return nd_fail(err, -ENOMEM, "recording a relay");

		const struct nd_passed_fds control = nd_slot_take_fds(slot);
		peer->control_socket = control.count > 0 ? control.fds[0] : -1;
		if (peer->control_socket < 0 && open_remote(peers, peer, &(int){-1}, err) < 0)
			return err->code;
	}
	return 0;
}

int nd_relayd_peers_add_socket(struct nd_relayd_peers *peers, const struct nd_command *command,
			       int socket, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int taken = socket;
	struct nd_relayd_peer *peer;

	if (!command->relay_socket.for_data)
		return add_control_socket(peers, command, &taken, err);
	cds_list_for_each_entry(peer, &peers->all, link) {
		if (peer->id != command->peer)
			continue;
		if (peer->control_socket >= 0) {
			peer->slot->opened_by = nd_state_command(peers->state);
			nd_state_forget(peers->state, nd_slot_as_parent(peer->slot).id);
			return open_remote(peers, peer, &taken, err);
		}
		if (peer->slot->opened_by == nd_state_command(peers->state))
			return 0; /* the engine that took it has died, and the session with it */
	}
	return nd_reject(err, -EBADMSG, "relay %" PRIu64 " awaits no data socket", command->peer);
}

struct nd_relayd_peer *nd_relayd_peers_find(struct nd_relayd_peers *peers, uint64_t id)
{
	struct nd_relayd_peer *peer;

	cds_list_for_each_entry(peer, &peers->all, link)
		if (peer->id == id && peer->remote)
			return peer;
	return NULL;
}

void nd_relayd_peers_set_stop_pending(struct nd_relayd_peers *peers, uint64_t session,
				      bool stop_pending)
{
	struct nd_relayd_peer *peer;

	cds_list_for_each_entry(peer, &peers->all, link)
		if (peer->session == session && peer->remote)
			peer->remote->ops->set_stop_pending(peer->remote, stop_pending);
}
