/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/tx_connection.h"

#include "common/clock.h"
#include "consumerd/net/codec.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define HEARTBEAT_PERIOD (2 * ND_SECOND)
#define BACKLOG_PERIOD ND_SECOND

/* After this much, the owner looks at its acknowledgements and its spool. */
#define BYTES_PER_TURN (2 * ND_MIB)

/* Half of a usual L2 cache. Both half and twice this take more CPU. */
#define RING_READ (512 * ND_KIB)

/* The record that is being written. */
struct sending {
	struct nd_tx_record *record; /* NULL between records */
	bool owned;		     /* it is freed afterwards */
	size_t body_done;	     /* bytes that have been made into parts */
	const uint8_t *part;
	size_t part_size;
	bool part_is_copy; /* so it is in the connection's memory, and not in the record's */
};

struct nd_tx_connection {
	struct nd_tx_supplier *supplier;
	struct nd_transport *transport;
	struct nd_watch watch;
	bool readable, writable, lacks_room;
	struct nd_reply_reader replies;
	struct sending sending;
	uint64_t finished, acknowledged; /* counts of records */
	uint64_t heard_at, sent_at;
	struct nd_record_backlog backlog; /* as last sent */
	uint64_t backlog_due;
	struct nd_codec codec;
	uint8_t *ring_bytes; /* behind `block`, so that neither has memory until it is used */
	uint8_t block[];     /* a header and its packed bytes */
};

static const struct nd_record_start heartbeat = {.head_size = sizeof(heartbeat),
						 .kind = ND_RECORD_HEARTBEAT};

static void wake(struct nd_tx_connection *connection)
{
	nd_loop_ask_turn(connection->supplier->loop, connection->supplier->turn);
}

static void socket_signalled(struct nd_watch *watch, uint32_t events)
{
	struct nd_tx_connection *connection =
		ND_CONTAINER_OF(watch, struct nd_tx_connection, watch);

	connection->readable |= events & ~(uint32_t)EPOLLOUT;
	connection->writable |= events & EPOLLOUT;
	wake(connection);
}

int nd_tx_connection_new(struct nd_tx_connection **result, struct nd_tx_supplier *supplier,
			 struct nd_transport *transport, enum nd_compression compression,
			 bool lacks_room, struct nd_error *err)
{
	const size_t block_size = sizeof(struct nd_block_header) + ND_RELAY_MAX_BLOCK;
	struct nd_tx_connection *connection = malloc(sizeof(*connection) + block_size + RING_READ);

	if (!connection) {
		nd_disconnect(transport);
		return nd_fail(err, -ENOMEM, "connecting");
	}
	*connection = (struct nd_tx_connection){
		.supplier = supplier,
		.transport = transport,
		.watch.ready = socket_signalled,
		.readable = true,
		.lacks_room = lacks_room,
		.heard_at = nd_loop_now(supplier->loop),
		.sent_at = nd_loop_now(supplier->loop),
		.codec.compression = compression,
		.ring_bytes = connection->block + block_size,
	};
	if (nd_loop_watch(supplier->loop, &connection->watch, transport->socket,
			  EPOLLIN | EPOLLOUT | EPOLLET, err) < 0) {
		nd_tx_connection_free(connection);
		return err->code;
	}
	*result = connection;
	return 0;
}

void nd_tx_connection_free(struct nd_tx_connection *connection)
{
	nd_loop_cancel_watch(connection->supplier->loop, &connection->watch);
	nd_disconnect(connection->transport);
	if (connection->sending.owned)
		nd_tx_record_free(connection->sending.record);
	nd_codec_deinit(&connection->codec);
	free(connection);
}

struct nd_transport *nd_tx_connection_transport(const struct nd_tx_connection *connection)
{
	return connection->transport;
}

struct nd_tx_progress nd_tx_connection_progress(const struct nd_tx_connection *connection)
{
	if (!connection)
		return (struct nd_tx_progress){0};
	return (struct nd_tx_progress){connection->acknowledged, connection->transport->sent_bytes,
				       connection->heard_at, connection->lacks_room};
}

/* It comes first on a connection, so that even a collector that has no room for packets hears it.
 */
static bool begin_backlog(struct nd_tx_connection *connection)
{
	const struct nd_spool *spool = connection->supplier->spool;
	const uint64_t now = nd_loop_now(connection->supplier->loop);
	struct nd_record_backlog *backlog = &connection->backlog;

	if (!spool || now < connection->backlog_due ||
	    (connection->backlog_due && backlog->spool_bytes == spool->used))
		return false;
	*backlog = (struct nd_record_backlog){
		{.head_size = sizeof(*backlog), .kind = ND_RECORD_BACKLOG},
		spool->used,
		spool->limit};
	connection->backlog_due = now + BACKLOG_PERIOD;
	connection->sending.part = (const uint8_t *)backlog;
	connection->sending.part_size = sizeof(*backlog);
	return true;
}

static bool begin_record(struct nd_tx_connection *connection)
{
	struct nd_tx_record *record =
		connection->supplier->next(connection->supplier, connection->finished + 1);

	if (record)
		connection->sending = (struct sending){
			.record = record,
			.owned = record->segment,
			.part = record->head,
			.part_size = record->head_size,
		};
	return record;
}

static void end_record(struct nd_tx_connection *connection)
{
	if (connection->sending.owned)
		nd_tx_record_free(connection->sending.record);
	connection->sending = (struct sending){0};
	connection->finished++;
}

/* Bytes in a ring may change once their packet is parked, and what the socket has taken cannot be
 * called back. So they pass through a buffer that is small enough to stay in the CPU's cache. */
static void find_next_bytes(struct nd_tx_connection *connection, size_t most)
{
	struct sending *sending = &connection->sending;
	size_t size = MIN(sending->record->body_size - sending->body_done, MIN(most, RING_READ));

	sending->part_is_copy = nd_tx_record_read_ring(sending->record, connection->ring_bytes,
						       sending->body_done, size);
	sending->part = sending->part_is_copy
				? connection->ring_bytes
				: nd_tx_record_run(sending->record, sending->body_done, &size);
	sending->part_size = MIN(size, most);
}

/* Returns how much of the body it covers. */
static size_t make_part(struct nd_tx_connection *connection)
{
	struct sending *sending = &connection->sending;
	uint8_t *packed = connection->block + sizeof(struct nd_block_header);
	const bool packs = connection->codec.compression != ND_COMPRESSION_NONE;

	find_next_bytes(connection, packs ? ND_RELAY_MAX_BLOCK : BYTES_PER_TURN);

	size_t size = sending->part_size;
	if (packs) {
		const struct nd_block_header header = {
			(uint32_t)size,
			(uint32_t)nd_codec_pack(&connection->codec, sending->part, size, packed)};
		if (header.packed_size == size)
			memcpy(packed, sending->part, size);
		sending->part = memcpy(connection->block, &header, sizeof(header));
		sending->part_size = sizeof(header) + header.packed_size;
		sending->part_is_copy = true;
	}
	sending->body_done += size;
	return size;
}

/* Returns 1 if the socket could take more. */
static int send_some(struct nd_tx_connection *connection, struct nd_error *err)
{
	struct nd_loop *loop = connection->supplier->loop;
	struct sending *sending = &connection->sending;

	for (size_t work = 0;;) {
		if (sending->part_size > 0) {
			ssize_t sent = nd_transport_send(connection->transport, sending->part,
							 sending->part_size, err);
			if (sent <= 0)
				return (int)sent;
			sending->part += sent;
			sending->part_size -= (size_t)sent;
			connection->sent_at = nd_loop_now(loop);
		} else if (sending->record && sending->body_done == sending->record->body_size) {
			end_record(connection);
		} else if (work >= BYTES_PER_TURN) {
			wake(connection);
			return 1;
		} else if (sending->record) {
			work += make_part(connection);
		} else if (!begin_backlog(connection) && !begin_record(connection)) {
			if (nd_loop_now(loop) < connection->sent_at + HEARTBEAT_PERIOD)
				return nd_transport_flush(connection->transport, err);
			sending->part = (const uint8_t *)&heartbeat;
			sending->part_size = sizeof(heartbeat);
		}
	}
}

int nd_tx_connection_send(struct nd_tx_connection *connection, struct nd_error *err)
{
	int r = connection->writable ? send_some(connection, err) : 0;

	connection->writable = r > 0;
	connection->readable |= r < 0;
	return MIN(r, 0);
}

int nd_tx_connection_read(struct nd_tx_connection *connection, struct nd_error *err)
{
	const struct nd_relay_reply *reply = &connection->replies.reply;
	int r = connection->readable
			? nd_read_reply(connection->transport, &connection->replies, err)
			: 0;

	connection->readable = r > 0;
	if (r <= 0)
		return r;
	if (reply->kind != ND_REPLY_DURABLE || reply->value < connection->acknowledged ||
	    reply->value > connection->finished)
		return nd_reject(err, -EPROTO, "it acknowledges what was never sent");
	connection->heard_at = nd_loop_now(connection->supplier->loop);
	connection->acknowledged = reply->value;
	connection->lacks_room = reply->text_size > 0;
	return 1;
}

int nd_tx_connection_detach(struct nd_tx_connection *connection, const struct nd_tx_record *record,
			    struct nd_error *err)
{
	struct sending *sending = &connection->sending;

	if (sending->record != record)
		return 0;

	struct nd_tx_record *copy = nd_tx_record_copy(record);
	if (!copy)
		return nd_fail(err, -ENOMEM, "copying a record");
	if (sending->body_done == 0)
		sending->part = copy->head + copy->head_size - sending->part_size;
	else if (!sending->part_is_copy)
		sending->part = copy->body + sending->body_done - sending->part_size;
	sending->record = copy;
	sending->owned = true;
	return 0;
}
