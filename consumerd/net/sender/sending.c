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

static struct nd_tx_record *next_record(struct nd_link *link)
{
	struct nd_tx_record *record = nd_first_tx_record(&link->spool.loaded);

	return record || !nd_link_spool_is_sent(link) ? record : nd_first_tx_record(&link->unsent);
}

static void unload(struct nd_link *link, struct nd_tx_record *record)
{
	record->segment->loaded--;
	link->spool.loaded_bytes -= record->head_size + record->body_size;
}

/* The collector would refuse it for ever, and every other session would wait behind it. */
static void leave_out(struct nd_link *link, struct nd_tx_record *record)
{
	nd_log_error("lost a packet of %s: %s takes none over %s until it is upgraded",
		     nd_size_format(record->body_size).text, link->sender->collector.text,
		     nd_size_format(ND_RELAY_MAX_V1_PACKET).text);
	record->outcome = ND_TX_GIVEN_UP;
	if (record->segment) {
		cds_list_del(&record->order);
		unload(link, record);
	} else {
		nd_link_unqueue(link, record);
	}
	nd_link_give_back(link, record);
}

static bool begin_record(struct nd_link *link)
{
	struct nd_link_connection *connection = &link->connection;
	struct nd_tx_record *record;

	while ((record = next_record(link)) && connection->version == 1 &&
	       record->body_size > ND_RELAY_MAX_V1_PACKET) {
		if (record->spilling)
			return false;
		leave_out(link, record);
	}
	if (!record)
		return false;

	cds_list_del(&record->order);
	record->sent_as = ++connection->begun;
	if (record->segment) {
		record->segment->last_sent_as = record->sent_as;
		unload(link, record);
	} else {
		cds_list_add_tail(&record->order, &link->sent);
	}
	connection->sending = (struct nd_sending){
		.record = record,
		.owned = record->segment,
		.piece = record->head,
		.piece_size = record->head_size,
	};
	return true;
}

static void end_record(struct nd_link_connection *connection)
{
	if (connection->sending.owned)
		nd_tx_record_free(connection->sending.record);
	connection->sending = (struct nd_sending){0};
	connection->finished++;
}

/* Returns how much of the body it covers. */
static size_t make_piece(struct nd_link *link, struct nd_sending *sending)
{
	uint8_t *packed = link->block + sizeof(struct nd_block_header);
	size_t size;

	sending->piece = nd_tx_record_run(sending->record, sending->body_done, &size);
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
		} else if (sending->record && sending->body_done == sending->record->body_size) {
			end_record(connection);
		} else if (work >= BYTES_PER_TURN) {
			nd_link_wake(link);
			return 1;
		} else if (sending->record) {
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

void nd_link_stop_using(struct nd_link *link, struct nd_tx_record *record)
{
	struct nd_sending *sending = &link->connection.sending;
	struct nd_error err;

	if (sending->record != record)
		return;

	struct nd_tx_record *copy = nd_tx_record_copy(record);
	if (!copy) {
		nd_fail(&err, -ENOMEM, "copying a record");
		nd_link_drop_connection(link, &err);
		return;
	}
	if (sending->body_done == 0)
		sending->piece = copy->head + copy->head_size - sending->piece_size;
	else if (link->codec.compression == ND_COMPRESSION_NONE)
		sending->piece = copy->body + sending->body_done - sending->piece_size;
	sending->record = copy;
	sending->owned = true;
}
