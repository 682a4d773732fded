/* SPDX-License-Identifier: GPL-2.0-only */
/* One function for each command. A handler that fails leaves the logging and the status to the
 * dispatcher; one that has something else to say puts it in the exchange. */
#pragma once

#include "consumerd/sources/lttng/control/connection.h"

struct nd_exchange {
	struct nd_connection *connection;
	int socket;
	struct nd_command command;
	struct nd_channel *channel; /* for commands that name one */

	enum nd_reply_code status;
	uint64_t count;
	const char *path; /* of a chunk that was closed on a relay */
	bool broken;	  /* the two sides are out of step */
};

typedef int nd_handler(struct nd_exchange *exchange, struct nd_error *err);

/* For commands that carry a descriptor: agrees to take it, and returns it. */
int nd_exchange_receive_fd(struct nd_exchange *exchange, struct nd_error *err);

/* The relay that the command names. */
int nd_exchange_find_relay(struct nd_exchange *exchange, struct nd_relayd_peer **peer,
			   struct nd_error *err);

/* The open chunk that a new channel names, or NULL if it names none. */
int nd_exchange_find_chunk(struct nd_exchange *exchange, struct nd_chunk **chunk,
			   struct nd_error *err);

/* session_handlers.c */
nd_handler nd_handle_init, nd_handle_monitor_pipe, nd_handle_data_pending;
nd_handler nd_handle_create_chunk, nd_handle_close_chunk, nd_handle_chunk_exists;
nd_handler nd_handle_relay_socket, nd_handle_destroy_relay;

/* Makes its `trace_chunk`. Takes `directory`, which is -1 for a chunk on a relay. */
int nd_connection_open_chunk(struct nd_connection *connection, struct nd_chunk *chunk,
			     int directory, enum nd_chunk_past past, struct nd_error *err);

/* channel_handlers.c */
nd_handler nd_handle_flush, nd_handle_resume, nd_handle_open_packets, nd_handle_clear;
nd_handler nd_handle_rotate, nd_handle_snapshot, nd_handle_destroy;
nd_handler nd_handle_discarded_events, nd_handle_lost_packets;

/* ust/ust_handlers.c */
nd_handler nd_handle_ust_channel, nd_handle_get_channel;
nd_handler nd_handle_set_up_metadata, nd_handle_push_metadata, nd_handle_writer_exit;

/* ust/memory_handlers.c */
nd_handler nd_handle_memory_usage, nd_handle_reclaim;

/* kernel/kernel_handlers.c */
nd_handler nd_handle_kernel_channel, nd_handle_kernel_stream, nd_handle_streams_sent;

/* Makes a channel that an earlier engine had, with its streams. */
int nd_kernel_channel_adopt(struct nd_channel **channel, struct nd_channels *channels,
			    struct nd_channel_slot *slot, struct nd_chunk *chunk,
			    struct nd_error *err);

/* dispatch.c: takes one command from the session daemon, carries it out and replies. The session
 * daemon has one in flight for all its sessions and waits for ever, so each gets a reply, and only
 * a snapshot's waits for a disk. */

/* Fails only if the conversation cannot go on; with -EPIPE if the session daemon has gone. */
int nd_dispatch_command(struct nd_connection *connection, struct nd_error *err);
