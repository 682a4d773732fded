/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading a connection, as a series of steps. A step returns 1 to go on, and 0 to wait. Nothing
 * that a sender says is used before it has been checked. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "consumerd/net/collector/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* After this much, the node's other connections and its streams have their turn. */
#define BYTES_PER_TURN ND_MIB

/* Less than this is silence, so that a trickle cannot hold a packet's room for ever. */
#define PROGRESS (64 * ND_KIB)

#define RETRY (5 * ND_MILLISECOND)

enum {
	MAX_UNACKNOWLEDGED = 2048,
	STEPS_PER_TURN = 1024,
	TLS_HANDSHAKE = 22,
	MAX_BODILESS_WITHOUT_ROOM = 4096,
	WORTH_A_WORKER = 64 * 1024,
};

typedef int step(struct nd_rx_connection *connection, struct nd_error *err);

static step read_start, find_room, read_block_header;

static int go_on_to(struct nd_rx_connection *connection, step *next)
{
	connection->parser.step = next;
	connection->parser.have = 0;
	return 1;
}

static void note_activity(struct nd_rx_connection *connection)
{
	connection->parser.heard_at = nd_loop_now(connection->loop);
	connection->parser.heard_bytes =
		connection->transport ? connection->transport->received_bytes : 0;
	if (connection->host)
		connection->host->last_seen = time(NULL);
}

/* Back-pressure: retries shortly, and does not count the wait as the sender's silence. */
static int hold_back(struct nd_rx_connection *connection)
{
	note_activity(connection);
	nd_loop_set_timer(connection->loop, &connection->retry, RETRY);
	return 0;
}

static int fill(struct nd_rx_connection *connection, void *bytes, size_t size, struct nd_error *err)
{
	return nd_transport_fill(connection->transport, bytes, size, &connection->parser.have, err);
}

/* Starts the next part of the record whose head has been read. `before` is what earlier parts had
 * of its body. */
static int begin_record(struct nd_rx_connection *connection, uint64_t before, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;
	const struct nd_record_fields *fields = &parser->record.fields;
	uint64_t body_size = nd_record_body_size(&fields->start);
	uint64_t size = MIN(nd_host_share_part_size(connection, body_size), body_size - before);
	size_t losses_size = fields->loss_count * sizeof(struct nd_record_loss);

	parser->rx = malloc(sizeof(*parser->rx) + losses_size);
	if (!parser->rx)
		return nd_fail(err, -ENOMEM, "receiving a record");
	*parser->rx = (struct nd_rx_record){
		.start = fields->start,
		.number = fields->number,
		.packets = fields->packets,
		.before = before,
		.size = size,
		.after = body_size - before - size,
		.facts = fields->facts,
		.loss_count = fields->loss_count,
	};
	if (fields->start.kind == ND_RECORD_INCIDENT)
		parser->rx->incident = fields->incident;
	memcpy(parser->rx->losses, parser->record.losses, losses_size);
	return 0;
}

static int deliver(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;
	struct nd_rx_record *rx = parser->rx;

	if (rx->start.kind == ND_RECORD_CHUNK_END) {
		rx->head = malloc(rx->start.head_size);
		if (!rx->head)
			return nd_fail(err, -ENOMEM, "receiving a record");
		memcpy(rx->head, parser->head, rx->start.head_size);
		nd_rx_connection_wake(connection);
	} else {
		int r = nd_rx_stream_deliver(connection, &parser->record, parser->head, rx, err);

		if (r <= 0)
			return r ?: hold_back(connection);
	}
	cds_list_add_tail(&ND_TAKE(parser->rx)->order, &connection->records);
	connection->record_count++;
	connection->undurable_bytes += rx->size;
	nd_fleet_charge(&connection->collector->fleet, connection->host, rx->size);
	note_activity(connection);
	if (rx->after == 0)
		return go_on_to(connection, read_start);
	return begin_record(connection, rx->before + rx->size, err)
		       ?: go_on_to(connection, find_room);
}

static int read_plain_body(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;
	size_t size = parser->rx->size;
	int r = fill(connection, parser->rx->bytes, MIN(size, parser->have + BYTES_PER_TURN), err);

	return r > 0 && parser->have == size ? go_on_to(connection, deliver) : r;
}

static int read_block(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;
	const struct nd_block_header *block = &parser->block;
	uint8_t *place = parser->rx->bytes + parser->part_done;
	bool is_packed = block->packed_size < block->size;
	int r = fill(connection, is_packed ? parser->packed : place, block->packed_size, err);

	if (r <= 0)
		return r;
	if (is_packed && nd_codec_unpack(&parser->codec, parser->packed, block->packed_size, place,
					 block->size, err) < 0)
		return err->code;
	parser->block_waits = false;
	parser->part_done += block->size;
	parser->unpacked += block->size;
	return go_on_to(connection,
			parser->part_done < parser->rx->size ? read_block_header : deliver);
}

static int read_block_header(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;
	const struct nd_block_header *block = &parser->block;
	struct nd_rx_record *rx = parser->rx;
	size_t room = rx->size - parser->part_done;
	size_t most = MIN(room + rx->after, ND_RELAY_MAX_BLOCK);
	int r = fill(connection, &parser->block, sizeof(*block), err);

	if (r <= 0)
		return r;
	if (block->size > most || block->packed_size > block->size || block->packed_size == 0)
		return nd_reject(err, -EMSGSIZE,
				 "a block of %u bytes, packed to %u, where up to %zu fit",
				 block->size, block->packed_size, most);
	if (block->size <= room)
		return go_on_to(connection, read_block);
	rx->size -= room;
	rx->after += room;
	parser->block_waits = true;
	return go_on_to(connection, deliver);
}

static int find_room(struct nd_rx_connection *connection, struct nd_error *err)
{
	int r = nd_fleet_admit(&connection->collector->fleet, connection->host, err);

	/* What has arrived is acknowledged first, or the sender would repeat it at each try. The
	 * parts of a packet are only acknowledged together, so nothing is gained by waiting between
	 * them. */
	const bool is_mid_packet = connection->parser.rx->before > 0;
	if (r < 0 && (connection->record_count == 0 || is_mid_packet)) {
		connection->sender_resumes = true;
		return r;
	}
	if ((r <= 0 && !is_mid_packet) ||
	    !nd_host_share_take_body(connection, connection->parser.rx))
		return hold_back(connection);
	connection->parser.is_readable = true;
	connection->parser.part_done = 0;
	if (connection->parser.block_waits)
		return go_on_to(connection, read_block);
	return go_on_to(connection,
			connection->parser.packed ? read_block_header : read_plain_body);
}

static int read_head(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;
	int r = fill(connection, parser->head, parser->start.head_size, err);

	if (r <= 0)
		return r;
	if (nd_record_decode(parser->head, &parser->record, err) < 0 ||
	    begin_record(connection, 0, err) < 0)
		return err->code;
	/* These end chunks, which may make room. But each can also create files. */
	if (parser->rx->size == 0 && connection->host->must_wait &&
	    ++connection->host->bodiless_records > MAX_BODILESS_WITHOUT_ROOM &&
	    nd_fleet_admit(&connection->collector->fleet, connection->host, err) < 0) {
		connection->sender_resumes = true;
		return err->code;
	}
	return go_on_to(connection, parser->rx->size > 0 ? find_room : deliver);
}

static int read_backlog(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_record_backlog *backlog = &connection->parser.backlog;

	if (backlog->start.head_size != sizeof(*backlog) || backlog->start.body_length > 0)
		return nd_reject(err, -EBADMSG, "a record of its backlog has the wrong size");

	int r = fill(connection, backlog, sizeof(*backlog), err);
	if (r <= 0)
		return r;
	connection->host->spool_bytes = MIN(backlog->spool_bytes, INT64_MAX);
	connection->host->spool_limit = MIN(backlog->spool_limit, INT64_MAX);
	connection->host->has_told_spool = true;
	note_activity(connection);
	return go_on_to(connection, read_start);
}

static int read_start(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;

	if (connection->record_count >= MAX_UNACKNOWLEDGED)
		return hold_back(connection);

	int r = fill(connection, &parser->start, sizeof(parser->start), err);
	if (r <= 0)
		return r;
	if (parser->start.kind == ND_RECORD_BACKLOG && connection->hello.version >= 3) {
		parser->step = read_backlog;
		return 1;
	}
	if (nd_record_check_start(&parser->start, err) < 0)
		return err->code;
	if (connection->hello.version == 1 &&
	    nd_record_body_size(&parser->start) > ND_RELAY_MAX_V1_PACKET)
		return nd_reject(err, -EMSGSIZE,
				 "a packet of %" PRIu64
				 " bytes is over the limit of %s in version 1",
				 nd_record_body_size(&parser->start),
				 nd_size_format(ND_RELAY_MAX_V1_PACKET).text);
	if (parser->start.kind == ND_RECORD_HEARTBEAT) {
		note_activity(connection);
		return go_on_to(connection, read_start);
	}
	parser->step = read_head; /* of which this is the beginning */
	return 1;
}

static int check_hello(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_relay_hello *hello = &connection->hello;

	if (hello->version < 1 || hello->compression >= ND_COMPRESSION_COUNT)
		return nd_reject(err, -EPROTO, "version %u or compression %u is unknown",
				 hello->version, hello->compression);
	if (!memchr(hello->name, '\0', sizeof(hello->name)) || !nd_is_host_name(hello->name))
		return nd_reject(err, -EINVAL, "'%.40s' is not a host name", hello->name);
	if (connection->transport->tls && !nd_tls_peer_is(connection->transport->tls, hello->name))
		return nd_reject(
			err, -EKEYREJECTED,
			"its certificate is not for %s: no subject alternative name says so",
			hello->name);
	nd_lowercase(hello->name); /* one name, one folder */
	return 0;
}

static bool is_costly(const struct nd_rx_connection *connection)
{
	return connection->transport->tls || connection->parser.packed;
}

static int read_hello(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;
	const char *magic = connection->hello.magic;
	gnutls_session_t tls = connection->transport->tls;
	int r = fill(connection, &connection->hello, sizeof(connection->hello), err);

	if (memcmp(magic, ND_RELAY_MAGIC, MIN(parser->have, sizeof(connection->hello.magic))) != 0)
		return nd_reject(err, -EPROTO, "%s",
				 *magic == TLS_HANDSHAKE
					 ? "it speaks TLS, and collect.tls is not set"
					 : "it is not a numadrain sender");
	if (r <= 0)
		return r;
	if (check_hello(connection, err) < 0 || nd_host_share_join(connection, err) < 0)
		return err->code;
	parser->codec.compression = connection->hello.compression;
	if (parser->codec.compression && !(parser->packed = malloc(ND_RELAY_MAX_BLOCK)))
		return nd_fail(err, -ENOMEM, "welcoming it");

	connection->host =
		nd_fleet_join(&connection->collector->fleet, connection->hello.name,
			      connection->address.text, tls ? nd_tls_peer_expiry(tls) : 0, err);
	if (!connection->host)
		return err->code;
	connection->node->costly_connections += is_costly(connection);
	nd_transport_offload(connection->transport, true);
	connection->phase = ND_RX_WELCOMED;
	nd_collector_note_greeting(connection);
	nd_rx_connection_reply(connection, ND_REPLY_WELCOME,
			       MIN(connection->hello.version, ND_RELAY_VERSION),
			       nd_rx_connection_lack(connection));
	note_activity(connection);
	return go_on_to(connection, read_start);
}

static int shake_hands(struct nd_rx_connection *connection, struct nd_error *err)
{
	int r = nd_transport_handshake(connection->transport, err);

	if (r <= 0)
		return r;
	connection->phase = ND_RX_GREETING;
	return go_on_to(connection, read_hello);
}

void nd_rx_parser_init(struct nd_rx_connection *connection)
{
	go_on_to(connection, shake_hands);
	note_activity(connection);
}

static uint64_t work_done(const struct nd_rx_connection *connection)
{
	return connection->transport->received_bytes + connection->parser.unpacked;
}

/* These steps touch only the parser, the transport and the body. */
static bool is_in_body(const struct nd_rx_parser *parser)
{
	return parser->step == read_plain_body || parser->step == read_block_header ||
	       parser->step == read_block;
}

static void read_body(struct nd_job *job)
{
	struct nd_rx_connection *connection =
		ND_CONTAINER_OF(job, struct nd_rx_connection, parser.job);
	struct nd_rx_parser *parser = &connection->parser;
	const uint64_t enough = work_done(connection) + BYTES_PER_TURN;
	int r;

	do
		r = parser->step(connection, &parser->outcome);
	while (r > 0 && is_in_body(parser) && work_done(connection) < enough);
	parser->outcome.code = r;
}

static void body_read(struct nd_task *task)
{
	struct nd_rx_connection *connection =
		ND_CONTAINER_OF(task, struct nd_rx_connection, parser.job.done);

	connection->parser.is_lent = false;
	connection->parser.is_readable |= connection->parser.outcome.code > 0;
	nd_rx_connection_wake(connection);
}

/* A lone connection has the drain thread to itself, and would only pay for the hand-over. */
static bool needs_worker(const struct nd_rx_connection *connection)
{
	const struct nd_collector_node *node = connection->node;

	return is_in_body(&connection->parser) && connection->parser.rx->size >= WORTH_A_WORKER &&
	       is_costly(connection) && node->costly_connections > 1 && node->receiver_count > 0;
}

static int lend_to_worker(struct nd_rx_connection *connection)
{
	struct nd_rx_parser *parser = &connection->parser;
	const struct nd_collector_node *node = connection->node;

	if (!parser->is_readable)
		return 0;
	parser->is_readable = false;
	parser->is_lent = true;
	parser->job = (struct nd_job){.work = read_body, .done.run = body_read};
	nd_disk_queue_run(node->receivers[connection->id % node->receiver_count], &parser->job,
			  connection->loop);
	return 0;
}

int nd_rx_parser_read(struct nd_rx_connection *connection, struct nd_error *err)
{
	struct nd_rx_parser *parser = &connection->parser;
	uint64_t enough = work_done(connection) + BYTES_PER_TURN;
	int r = 1;

	if (parser->outcome.code < 0)
		return (*err = parser->outcome).code;
	nd_loop_cancel_timer(connection->loop, &connection->retry);
	for (unsigned i = 0; r > 0 && i < STEPS_PER_TURN; i++) {
		if (work_done(connection) >= enough && parser->step != deliver)
			break;
		r = needs_worker(connection) ? lend_to_worker(connection)
					     : parser->step(connection, err);
	}
	if (connection->phase == ND_RX_WELCOMED &&
	    connection->transport->received_bytes >= parser->heard_bytes + PROGRESS)
		note_activity(connection);
	if (r > 0)
		nd_rx_connection_wake(connection);
	return r;
}

void nd_rx_parser_deinit(struct nd_rx_connection *connection)
{
	struct nd_rx_parser *parser = &connection->parser;

	if (connection->host)
		connection->node->costly_connections -= is_costly(connection);
	if (parser->rx)
		nd_host_share_release_body(connection, parser->rx);
	free(parser->rx);
	free(parser->packed);
	nd_codec_deinit(&parser->codec);
}
