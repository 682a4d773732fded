/* SPDX-License-Identifier: GPL-2.0-only */
/* Rebuilding a connection from the slots that the last engine left.
 *
 * If that engine died during a command, the keeper sends the command again. A channel or a chunk
 * that it was making is dropped here and made anew. Every other command can be repeated. */
#include "consumerd/sources/lttng/control/handlers.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/sources/lttng/ust/data_channel.h"
#include "consumerd/sources/lttng/ust/metadata_channel.h"
#include "consumerd/sources/lttng/ust/requester.h"

#include <errno.h>
#include <inttypes.h>

/* Frees those of the unanswered command on the way. */
static void *next_answered(struct nd_state *state, enum nd_slot_kind kind, void *slot)
{
	while ((slot = nd_slot_next(nd_state_top(state), kind, slot)) &&
	       nd_slot_command(slot) == nd_state_command(state))
		nd_slot_free(slot);
	return slot;
}

static int first_fd(void *slot)
{
	const struct nd_passed_fds passed = nd_slot_take_fds(slot);

	return passed.count > 0 ? passed.fds[0] : -1;
}

static bool lacks_fds(const struct nd_channel_slot *channel)
{
	bool lacks = !nd_slot_has_fds(channel);

	for (void *ring = NULL;
	     (ring = nd_slot_next(nd_slot_as_parent(channel), ND_SLOT_RING, ring));)
		lacks |= !nd_slot_has_fds(ring);
	return lacks;
}

/* A keeper that ran out of descriptors has said so. What it could not hold goes; the rest stays. */
static void drop_what_was_not_kept(const struct nd_connection_setup *setup)
{
	for (struct nd_chunk_slot *slot = NULL;
	     (slot = next_answered(setup->state, ND_SLOT_CHUNK, slot));)
		if (!slot->to_relay && !nd_slot_has_fds(slot)) {
			nd_log_error("session %" PRIu64
				     " is cut: its keeper does not have its folder",
				     slot->session);
			nd_slot_free(slot);
		}
	for (struct nd_channel_slot *slot = NULL;
	     (slot = next_answered(setup->state, ND_SLOT_CHANNEL, slot));)
		if (setup->domain == ND_LTTNG_UST && !slot->settings.is_metadata &&
		    lacks_fds(slot)) {
			nd_log_error("session %" PRIu64
				     ", channel %s is cut: its keeper does not have its rings",
				     slot->session, slot->strings);
			nd_slot_free(slot);
		}
}

static int adopt_chunks(struct nd_connection *connection, struct nd_error *err)
{
	struct nd_chunk *chunk;

	for (struct nd_chunk_slot *slot = NULL;
	     (slot = next_answered(connection->setup.state, ND_SLOT_CHUNK, slot));)
		if (nd_chunks_add(&connection->chunks, slot, &chunk, err) < 0 ||
		    nd_connection_open_chunk(
			    connection, chunk, first_fd(slot),
			    slot->is_closed ? ND_CHUNK_WAS_CLOSED : ND_CHUNK_WAS_CREATED, err) < 0)
			return err->code;
	return 0;
}

/* Data streams resume as soon as their channel is made, as their rings are filling. */
static int adopt_channels(struct nd_connection *connection, struct nd_inheritance *inheritance,
			  struct nd_error *err)
{
	struct nd_channels *channels = &connection->channels;
	struct nd_channel *channel;

	for (struct nd_channel_slot *slot = NULL;
	     (slot = next_answered(channels->state, ND_SLOT_CHANNEL, slot));) {
		typeof(nd_kernel_channel_adopt) *make =
			connection->setup.domain == ND_LTTNG_KERNEL ? nd_kernel_channel_adopt
			: slot->settings.is_metadata		    ? nd_ust_metadata_channel_new
								    : nd_ust_data_channel_adopt;

		if (make(&channel, channels, slot,
			 nd_chunks_find_current(&connection->chunks, slot->session), err) < 0 ||
		    (!slot->settings.is_metadata &&
		     nd_channel_resume(channel, &connection->chunks, inheritance, err) < 0))
			return err->code;
	}
	return 0;
}

/* The session daemon's answer to an unfinished request comes first, whoever asks next. */
static int resume_metadata(struct nd_connection *connection, struct nd_inheritance *inheritance,
			   struct nd_error *err)
{
	struct nd_channel *channel =
		nd_channels_find(&connection->channels, connection->slot->requested_key);
	const bool is_ust = connection->setup.domain == ND_LTTNG_UST;

	if (is_ust && connection->setup.begin.is_unfinished[ND_METADATA_REQUESTS] &&
	    nd_requester_finish_exchange(connection->requester,
					 channel && channel->settings.is_metadata
						 ? nd_ust_metadata_channel_cache(channel)
						 : NULL,
					 err) < 0)
		return err->code;
	cds_list_for_each_entry_reverse(channel, &connection->channels.all, link) {
		if (!channel->settings.is_metadata)
			continue;
		if (nd_channel_resume(channel, &connection->chunks, inheritance, err) < 0)
			return err->code;
		if (is_ust && channel->running_count > 0)
			nd_ust_metadata_channel_begin_requests(channel);
	}
	return 0;
}

static void end_what_was_ending(struct nd_connection *connection)
{
	struct nd_relayd_peer *peer, *next_peer;
	struct nd_channel *channel, *next;
	struct nd_chunk *chunk;

	cds_list_for_each_entry_reverse(chunk, &connection->chunks.all, link) {
		if (chunk->slot->is_closed && chunk->slot->end.action == ND_CHUNK_ERASED)
			nd_channels_erase_chunk(&connection->channels, chunk);
		if (chunk->slot->is_closed)
			nd_chunk_close(chunk, chunk->slot->end);
	}
	cds_list_for_each_entry_safe(channel, next, &connection->channels.all, link)
		if (channel->slot->is_finishing)
			nd_channel_finish(channel);
	cds_list_for_each_entry_safe(peer, next_peer, &connection->relayd_peers.all, link)
		if (peer->slot->is_released)
			nd_relayd_peer_release(peer);
}

int nd_connection_adopt(struct nd_connection *connection, struct nd_error *err)
{
	ND_CLEANUP(nd_inheritance_deinit) struct nd_inheritance inheritance;
	const struct nd_connection_setup *setup = &connection->setup;

	connection->channels.monitor_pipe = first_fd(connection->slot);
	drop_what_was_not_kept(setup);
	nd_reserves_keep(setup->engine, setup->state);
	if (nd_inheritance_load(&inheritance, setup->state, setup->loop, err) < 0 ||
	    nd_relayd_peers_adopt(&connection->relayd_peers, err) < 0 ||
	    adopt_chunks(connection, err) < 0 ||
	    adopt_channels(connection, &inheritance, err) < 0 ||
	    resume_metadata(connection, &inheritance, err) < 0)
		return err->code;
	end_what_was_ending(connection);
	nd_state_end_adoption(setup->state);
	return 0;
}
