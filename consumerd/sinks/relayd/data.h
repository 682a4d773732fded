/* SPDX-License-Identifier: GPL-2.0-only */
/* One drain thread's data connection through one interface. Its streams take turns, and a packet is
 * finished before another is begun. Closing a connection that has carried a packet ends the whole
 * session, so it stays open for as long as that does.
 *
 * Threads: its drain thread, unless a call says otherwise. */
#pragma once

#include "consumerd/engine/drain.h"

struct nd_relayd_session;

/* A stream, as its connection sees it. */
struct nd_relayd_sender {
	/* Sends once. Returns the bytes taken, 0 if it had none, or a negative errno. */
	ssize_t (*send)(struct nd_relayd_sender *sender, int socket);
	bool mid_packet;
	struct nd_turn turn; /* also asked for when the session fails */

	struct cds_list_head member, place;
	bool queued;
};

struct nd_relayd_data {
	struct nd_relayd_session *session;
	struct nd_loop *loop;
	const char *interface; /* NULL to leave it to the routing table */

	enum {
		ND_RELAYD_UNUSED,
		ND_RELAYD_CONNECTING,
		ND_RELAYD_WRITABLE,
		ND_RELAYD_FULL,
		ND_RELAYD_CLOSED,
	} state;
	int socket;
	struct nd_watch watch;
	struct nd_timer connect_deadline;
	struct nd_turn turn;
	struct cds_list_head senders, queue;
	uint64_t sent, delivered, delivered_at;
	struct nd_task failure; /* the session's */
};

/* Any thread. */
void nd_relayd_data_init(struct nd_relayd_data *data, struct nd_relayd_session *session,
			 struct nd_loop *loop, const char *interface);

/* Safe to repeat. */
void nd_relayd_data_connect(struct nd_relayd_data *data);
void nd_relayd_data_close(struct nd_relayd_data *data);

void nd_relayd_data_join(struct nd_relayd_data *data, struct nd_relayd_sender *sender);
void nd_relayd_data_leave(struct nd_relayd_sender *sender);

/* The sender has packets. Its `send` may be called before this returns. */
void nd_relayd_data_offer(struct nd_relayd_data *data, struct nd_relayd_sender *sender);

/* When the other end was last seen to acknowledge bytes. */
uint64_t nd_relayd_data_last_delivery(struct nd_relayd_data *data);
