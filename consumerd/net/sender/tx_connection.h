/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/net/sender/dial.h"
#include "consumerd/net/sender/spool.h"
#include "consumerd/net/sender/tx_record.h"

/* One connection to a collector, from its welcome on. It sends the records that its owner gives it,
 * a part at a time, and reads their acknowledgements. Records are numbered from 1.
 *
 * Threads: that of its loop. After any failure, free it. */
struct nd_tx_connection;

struct nd_tx_supplier {
	struct nd_loop *loop;
	struct nd_turn *turn; /* is asked for when the connection has work */

	/* The record to send as `number`, or NULL. A record from the spool then belongs to the
	 * connection. Any other stays the owner's. */
	struct nd_tx_record *(*next)(struct nd_tx_supplier *supplier, uint64_t number);

	const struct nd_spool *spool; /* whose size the collector is told; NULL for none */
};

struct nd_tx_progress {
	uint64_t acknowledged; /* records */
	uint64_t wire_bytes;
	uint64_t heard_at;
	bool lacks_room; /* says its welcome, or its last acknowledgement */
};

/* Takes `transport`, on failure too. */
int nd_tx_connection_new(struct nd_tx_connection **connection, struct nd_tx_supplier *supplier,
			 struct nd_transport *transport, enum nd_compression compression,
			 bool lacks_room, struct nd_error *err);
void nd_tx_connection_free(struct nd_tx_connection *connection);

struct nd_transport *nd_tx_connection_transport(const struct nd_tx_connection *connection);

/* All zero for NULL. */
struct nd_tx_progress nd_tx_connection_progress(const struct nd_tx_connection *connection);

/* Sends what the socket takes, or a heartbeat. After a failure, replies can still be read. */
int nd_tx_connection_send(struct nd_tx_connection *connection, struct nd_error *err);

/* Returns 1 after each acknowledgement, and 0 once there is nothing more to read. */
int nd_tx_connection_read(struct nd_tx_connection *connection, struct nd_error *err);

/* Before the owner frees a record. If it is half sent, the connection goes on with a copy. */
int nd_tx_connection_detach(struct nd_tx_connection *connection, const struct nd_tx_record *record,
			    struct nd_error *err);
