/* SPDX-License-Identifier: GPL-2.0-only */
/* A connection's life on its drain thread, and its acknowledgements. */
#include "consumerd/net/collector/connection.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#define HEARTBEAT_PERIOD ND_SECOND
#define MAX_SILENCE (10 * ND_SECOND)

#define MAX_STREAM_IDLENESS (60 * ND_SECOND)

struct peer_text {
	char text[sizeof((struct nd_link_status){0}.peer)];
};

static struct peer_text peer_of(const struct nd_rx_connection *connection)
{
	bool has_name = connection->phase == ND_RX_WELCOMED;
	struct peer_text peer;

	snprintf(peer.text, sizeof(peer.text), "%s%s%.60s", has_name ? connection->hello.name : "",
		 has_name ? " at " : "", connection->address.text);
	return peer;
}

/* The buffer only lacks room if the sender does not read, and then it times out. */
void nd_rx_connection_reply(struct nd_rx_connection *connection, enum nd_relay_reply_kind kind,
			    uint64_t value, const char *text)
{
	const struct nd_relay_reply reply = {kind, (uint32_t)strnlen(text, ND_RELAY_MAX_REASON),
					     value};
	struct nd_error ignored; /* reading fails too */

	nd_transport_send(connection->transport, &reply, sizeof(reply), &ignored);
	if (*text)
		nd_transport_send(connection->transport, text, reply.text_size, &ignored);
	nd_transport_flush(connection->transport, &ignored);
}

static void close_connection(struct nd_rx_connection *connection)
{
	if (connection->closing)
		return;
	connection->closing = true;
	shutdown(connection->socket, SHUT_WR);
	nd_loop_cancel_watch(connection->loop, &connection->watch);
	nd_loop_cancel_timer(connection->loop, &connection->tick);
	nd_loop_cancel_timer(connection->loop, &connection->retry);
	nd_rx_streams_close(connection);
	nd_rx_connection_wake(connection);
}

/* A sender that must wait asks again every 2 s, and the fleet has logged it once. */
void nd_rx_connection_refuse(struct nd_rx_connection *connection, const struct nd_error *why)
{
	if (connection->closing)
		return;
	if (connection->parser.is_lent) {
		connection->refusal = connection->refusal.code ? connection->refusal : *why;
		return;
	}
	if (!connection->sender_resumes)
		nd_collector_note_refusal(connection->collector, peer_of(connection).text, why);
	if (connection->phase != ND_RX_HANDSHAKE)
		nd_rx_connection_reply(connection, ND_REPLY_REFUSAL,
				       connection->sender_resumes ? ND_REFUSAL_WAIT : 0, why->text);
	close_connection(connection);
}

static struct nd_rx_record *oldest_record(struct nd_rx_connection *connection)
{
	return ND_FIRST(&connection->records, struct nd_rx_record, order);
}

static void forget(struct nd_rx_connection *connection, struct nd_rx_record *rx)
{
	cds_list_del(&rx->order);
	connection->record_count--;
	connection->undurable_bytes -= rx->size;
	connection->host->delivered_bytes += rx->durable ? rx->size : 0;
	connection->host->undurable_bytes -= rx->size;
	nd_host_share_release_body(connection, rx);
	free(rx->head);
	free(rx);
}

static void end_chunk(struct nd_job *job)
{
	struct nd_rx_connection *connection =
		ND_CONTAINER_OF(job, struct nd_rx_connection, chunk_job);
	struct nd_error *err = &connection->chunk_error;
	struct nd_record record;

	err->code = nd_record_decode(connection->chunk_end->head, &record, err)
			    ?: nd_store_end_chunk(&connection->collector->store,
						  connection->hello.name, &record, err);
}

static void chunk_ended(struct nd_task *task)
{
	struct nd_rx_connection *connection =
		ND_CONTAINER_OF(task, struct nd_rx_connection, chunk_job.done);
	struct nd_rx_record *rx = ND_TAKE(connection->chunk_end);

	free(ND_TAKE(rx->head));
	rx->durable = connection->chunk_error.code == 0;
	connection->host->has_new_chunk = true;
	if (!rx->durable)
		nd_rx_connection_refuse(connection, &connection->chunk_error);
	nd_rx_connection_wake(connection);
}

/* A chunk ends once all that came before it is durable, and its streams are closed. */
static void count_durable(struct nd_rx_connection *connection)
{
	struct nd_rx_record *rx;

	while ((rx = oldest_record(connection)) && rx->durable) {
		connection->durable_count += rx->after == 0;
		connection->durable_bytes += rx->size;
		connection->reply_due = true;
		forget(connection, rx);
	}
	if (!rx || !rx->head || connection->chunk_end)
		return;

	struct nd_stream_key key;
	memcpy(&key, rx->head + offsetof(struct nd_record_fields, key), sizeof(key));
	if (!nd_rx_streams_leave_chunk(connection, &key))
		return;
	connection->chunk_end = rx;
	connection->chunk_job = (struct nd_job){.work = end_chunk, .done.run = chunk_ended};
	nd_disk_queue_run(connection->node->disk_queue, &connection->chunk_job, connection->loop);
}

static void finish(struct nd_rx_connection *connection)
{
	struct nd_rx_record *rx;

	while ((rx = oldest_record(connection)))
		forget(connection, rx);
	nd_rx_parser_deinit(connection);
	nd_host_share_leave(connection);
	if (connection->host)
		nd_fleet_leave(&connection->collector->fleet, connection->host);
	nd_transport_free(connection->transport);
	nd_loop_cancel_turn(&connection->turn);
	cds_list_del(&connection->entry.link);
	nd_loop_post(connection->collector->loop, &connection->ended);
}

static void note_disconnect(struct nd_rx_connection *connection)
{
	if (connection->stream_count > 0 || connection->parser.rx)
		nd_log_warning("%s left with streams unfinished; they go on if it comes back",
			       peer_of(connection).text);
}

static int send_replies(struct nd_rx_connection *connection, struct nd_error *err)
{
	if (connection->phase != ND_RX_WELCOMED)
		return 0;
	if (connection->check_due &&
	    nd_transport_verify_again(connection->transport, &connection->collector->tls, err) < 0)
		return err->code;
	connection->check_due = false;

	int r = nd_transport_flush(connection->transport, err);
	if (r > 0 && connection->reply_due) {
		connection->reply_due = false;
		nd_rx_connection_reply(connection, ND_REPLY_DURABLE, connection->durable_count,
				       nd_rx_connection_lack(connection));
	}
	return MIN(r, 0);
}

/* Replies come first, as reading may lend the transport to a worker. */
static int reply_and_read(struct nd_rx_connection *connection, struct nd_error *err)
{
	const char *close_reason = connection->close_reason;

	if (connection->refusal.code)
		return (*err = connection->refusal).code;
	if (close_reason)
		return nd_reject(err, -ECANCELED, "%s", close_reason);
	return send_replies(connection, err) ?: nd_rx_parser_read(connection, err);
}

static void exchange(struct nd_rx_connection *connection)
{
	struct nd_error err;
	int r = reply_and_read(connection, &err);

	if (r >= 0)
		return;

	const char *close_reason = connection->close_reason;
	connection->sender_resumes |= close_reason && !*close_reason;
	if ((r == -EPIPE || r == -ECONNRESET) && !close_reason)
		note_disconnect(connection);
	else if (r != -EPIPE && *err.text)
		nd_rx_connection_refuse(connection, &err);
	close_connection(connection);
}

static void take_turn(struct nd_turn *turn)
{
	struct nd_rx_connection *connection = ND_CONTAINER_OF(turn, struct nd_rx_connection, turn);

	count_durable(connection);
	if (connection->parser.is_lent)
		return;
	if (!connection->closing)
		exchange(connection);
	else if (connection->stream_count == 0 && !connection->chunk_end)
		finish(connection);
}

static void socket_signalled(struct nd_watch *watch, uint32_t events)
{
	struct nd_rx_connection *connection =
		ND_CONTAINER_OF(watch, struct nd_rx_connection, watch);

	connection->parser.is_readable = true;
	nd_rx_connection_wake(connection);
}

static void retry(struct nd_timer *timer)
{
	nd_rx_connection_wake(ND_CONTAINER_OF(timer, struct nd_rx_connection, retry));
}

static void tick(struct nd_timer *timer)
{
	struct nd_rx_connection *connection = ND_CONTAINER_OF(timer, struct nd_rx_connection, tick);
	uint64_t now = nd_loop_now(connection->loop);
	struct nd_error err;

	if (now > connection->parser.heard_at + MAX_SILENCE) {
		nd_reject(&err, -ETIMEDOUT, "it has sent next to nothing for %" PRIu64 " s",
			  MAX_SILENCE / ND_SECOND);
		nd_rx_connection_refuse(connection, &err);
		return;
	}
	nd_rx_streams_review(connection, now - MIN(now, MAX_STREAM_IDLENESS));
	connection->reply_due = connection->check_due = true;
	connection->parser.is_readable = true; /* less than its low-water mark gives no signal */
	nd_loop_set_tick(connection->loop, timer, HEARTBEAT_PERIOD);
	nd_rx_connection_wake(connection);
}

static void describe(struct nd_link_entry *entry, struct nd_link_status *status)
{
	const struct nd_rx_connection *connection =
		ND_CONTAINER_OF(entry, struct nd_rx_connection, entry);

	*status = (struct nd_link_status){
		.id = connection->id,
		.incoming = true,
		.connected = connection->phase == ND_RX_WELCOMED && !connection->closing,
		.wire_bytes = connection->transport ? connection->transport->received_bytes : 0,
		.delivered_bytes = connection->durable_bytes,
		.memory_bytes = connection->undurable_bytes,
	};
	stpcpy(status->peer, peer_of(connection).text);
}

void nd_rx_connection_begin(struct nd_task *begin)
{
	struct nd_rx_connection *connection =
		ND_CONTAINER_OF(begin, struct nd_rx_connection, begin);
	struct nd_error err;

	connection->watch.ready = socket_signalled;
	connection->turn.run = take_turn;
	connection->tick.expire = tick;
	connection->retry.expire = retry;
	connection->entry.describe = describe;
	CDS_INIT_LIST_HEAD(&connection->records);
	CDS_INIT_LIST_HEAD(&connection->streams);
	cds_list_add_tail(&connection->entry.link, &nd_drain_home(connection->drain)->links);
	nd_rx_parser_init(connection);
	nd_loop_set_tick(connection->loop, &connection->tick, HEARTBEAT_PERIOD);

	/* While we are not reading, only our unanswered heartbeats show that the sender is gone. */
	setsockopt(connection->socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
		   &(int){MAX_SILENCE / ND_MILLISECOND}, sizeof(int));
	if (nd_transport_new(&connection->transport, connection->socket,
			     &connection->collector->tls, NULL, &err) < 0 ||
	    nd_loop_watch(connection->loop, &connection->watch, connection->socket,
			  EPOLLIN | EPOLLOUT | EPOLLET, &err) < 0)
		nd_rx_connection_refuse(connection, &err);
}
