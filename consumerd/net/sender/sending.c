/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing a link's records to its connection, a piece at a time. */
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>
#include <string.h>

#define HEARTBEAT_PERIOD (2 * ND_SECOND)

/* After this much, the link looks at its acknowledgements and its spool. */
#define BYTES_PER_TURN (2 * ND_MIB)

static const struct nd_record_start heartbeat = {.head_size = sizeof(heartbeat),
						 .kind = ND_RECORD_HEARTBEAT};

static struct nd_shipment *next_shipment(struct nd_link *link)
{
	struct nd_shipment *shipment = nd_first_shipment(&link->spool.loaded);

	return shipment || !nd_link_spool_is_sent(link) ? shipment
							: nd_first_shipment(&link->unsent);
}

static void unload(struct nd_link *link, struct nd_shipment *shipment)
{
	shipment->segment->loaded--;
	link->spool.loaded_bytes -= shipment->head_size + shipment->body_size;
}

/* The collector would refuse it for ever, and every other session would wait behind it. */
static void leave_out(struct nd_link *link, struct nd_shipment *shipment)
{
	nd_log_error("lost a packet of %s: %s takes none over %s until it is upgraded",
		     nd_size_format(shipment->body_size).text, link->relay->collector.text,
		     nd_size_format(ND_RELAY_MAX_V1_PACKET).text);
	shipment->outcome = ND_SHIPMENT_GIVEN_UP;
	if (shipment->segment) {
		cds_list_del(&shipment->order);
		unload(link, shipment);
	} else {
		nd_link_unqueue(link, shipment);
	}
	nd_link_give_back(link, shipment);
}

static bool begin_record(struct nd_link *link)
{
	struct nd_link_connection *connection = &link->connection;
	struct nd_shipment *shipment;

	while ((shipment = next_shipment(link)) && connection->version == 1 &&
	       shipment->body_size > ND_RELAY_MAX_V1_PACKET) {
		if (shipment->spilling)
			return false;
		leave_out(link, shipment);
	}
	if (!shipment)
		return false;

	cds_list_del(&shipment->order);
	shipment->sent_as = ++connection->begun;
	if (shipment->segment) {
		shipment->segment->last_sent_as = shipment->sent_as;
		unload(link, shipment);
	} else {
		cds_list_add_tail(&shipment->order, &link->sent);
	}
	connection->sending = (struct nd_sending){
		.shipment = shipment,
		.owned = shipment->segment,
		.piece = shipment->head,
		.piece_size = shipment->head_size,
	};
	return true;
}

static void end_record(struct nd_link_connection *connection)
{
	if (connection->sending.owned)
		nd_shipment_free(connection->sending.shipment);
	connection->sending = (struct nd_sending){0};
	connection->finished++;
}

/* Returns how much of the body it covers. */
static size_t make_piece(struct nd_link *link, struct nd_sending *sending)
{
	uint8_t *packed = link->block + sizeof(struct nd_block_header);
	size_t size;

	sending->piece = nd_shipment_run(sending->shipment, sending->body_done, &size);
	sending->piece_size = size = MIN(size, BYTES_PER_TURN);
	if (link->codec.compression != ND_COMPRESSION_NONE) {
		size = MIN(size, ND_RELAY_MAX_BLOCK);

		const struct nd_block_header header = {
			(uint32_t)size,
			(uint32_t)nd_codec_pack(&link->codec, sending->piece, size, packed)};
		if (header.packed_size == size)
			memcpy(packed, sending->piece, size);
		sending->piece = memcpy(link->block, &header, sizeof(header));
		sending->piece_size = sizeof(header) + header.packed_size;
	}
	sending->body_done += size;
	return size;
}

/* Returns 1 if the socket could take more. */
static int send_some(struct nd_link *link, struct nd_error *err)
{
	struct nd_link_connection *connection = &link->connection;
	struct nd_sending *sending = &connection->sending;

	for (size_t work = 0;;) {
		if (sending->piece_size > 0) {
			ssize_t sent = nd_transport_send(connection->transport, sending->piece,
							 sending->piece_size, err);
			if (sent <= 0)
				return (int)sent;
			sending->piece += sent;
			sending->piece_size -= (size_t)sent;
			connection->spoke_at = nd_loop_now(link->loop);
		} else if (sending->shipment &&
			   sending->body_done == sending->shipment->body_size) {
			end_record(connection);
		} else if (work >= BYTES_PER_TURN) {
			nd_link_wake(link);
			return 1;
		} else if (sending->shipment) {
			work += make_piece(link, sending);
		} else if (!begin_record(link)) {
			if (nd_loop_now(link->loop) < connection->spoke_at + HEARTBEAT_PERIOD)
				return nd_transport_flush(connection->transport, err);
			sending->piece = (const uint8_t *)&heartbeat;
			sending->piece_size = sizeof(heartbeat);
		}
	}
}

void nd_link_send(struct nd_link *link)
{
	struct nd_error err;

	if (!link->connection.writable)
		return;

	int r = send_some(link, &err);
	link->connection.writable = r > 0;
	if (r >= 0)
		return;
	link->connection.readable = true;
	nd_link_read_replies(link); /* it may have said why */
	nd_link_drop_connection(link, &err);
}

void nd_link_stop_using(struct nd_link *link, struct nd_shipment *shipment)
{
	struct nd_sending *sending = &link->connection.sending;
	struct nd_error err;

	if (sending->shipment != shipment)
		return;

	struct nd_shipment *copy = nd_shipment_copy(shipment);
	if (!copy) {
		nd_fail(&err, -ENOMEM, "copying a record");
		nd_link_drop_connection(link, &err);
		return;
	}
	if (sending->body_done == 0)
		sending->piece = copy->head + copy->head_size - sending->piece_size;
	else if (link->codec.compression == ND_COMPRESSION_NONE)
		sending->piece = copy->body + sending->body_done - sending->piece_size;
	sending->shipment = copy;
	sending->owned = true;
}
