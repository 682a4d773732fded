/* SPDX-License-Identifier: GPL-2.0-only */
/* Reaching the collector: name lookup, TCP, TLS and the hello. This blocks. */
#pragma once

#include "consumerd/engine/placement/plan.h"
#include "consumerd/net/protocol.h"
#include "consumerd/net/transport.h"

struct nd_dial {
	const struct nd_plan *plan;
	const struct nd_peer_name *to;
	struct nd_tls *tls;
	struct nd_relay_hello hello;
	int cancel; /* readable once nobody wants the result */

	int own_interface; /* an index into the plan's, or -1 */
	bool only_own;	   /* otherwise the rest are tried after it */

	/* The result. The transport and its socket are the caller's. */
	struct nd_transport *transport; /* NULL after a failure */
	int interface;
	unsigned version;
	bool lacks_room;
	struct nd_error error; /* -ETIME if its host took the connection, and it stayed silent */
};

void nd_dial(struct nd_dial *dial);

/* Whether the failure is an answer that trying again will not change. */
bool nd_is_refusal(const struct nd_error *failure);

/* Closes the socket too. Accepts NULL. */
void nd_disconnect(struct nd_transport *transport);

/* Zero before the first reply, and after each. */
struct nd_reply_reader {
	struct nd_relay_reply reply;
	char text[ND_RELAY_MAX_REASON];
	size_t have, have_text;
};

/* Returns 1 with a reply. A refusal is a failure. */
int nd_read_reply(struct nd_transport *transport, struct nd_reply_reader *reader,
		  struct nd_error *err);
