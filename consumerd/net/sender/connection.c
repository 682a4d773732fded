/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeping a link connected, and what the collector says. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A collector speaks every second, however busy its disks are. */
#define MAX_SILENCE (6 * ND_SECOND)

#define FIRST_PAUSE (50 * ND_MILLISECOND)
#define MAX_PAUSE (2 * ND_SECOND)

/* How often a link that has moved looks whether its own interface works again. */
#define FAILBACK_INTERVAL (5 * ND_SECOND)

static void note_failure(struct nd_link *link, const struct nd_error *why)
{
	uint64_t now = nd_loop_now(link->loop);

	link->failed_at = why->code == -ETIME ? 0 : now;
	link->dial_at = now + link->dial_pause;
	link->dial_pause = MIN(MAX(2 * link->dial_pause, FIRST_PAUSE), MAX_PAUSE);
	if (strncmp(link->trouble, why->text, sizeof(link->trouble) - 1) == 0)
		return;
	snprintf(link->trouble, sizeof(link->trouble), "%.*s", (int)sizeof(link->trouble) - 1,
		 why->text);
	nd_log_warning("node %d cannot deliver to %s: %s", nd_drain_node(link->drain),
		       link->sender->collector.text, why->text);
}

/* Neither being let in nor having repeats acknowledged is one: a collector whose disk is full does
 * both. */
static void note_success(struct nd_link *link)
{
	if (*link->trouble)
		nd_log_info("node %d delivers to %s again", nd_drain_node(link->drain),
			    link->sender->collector.text);
	*link->trouble = '\0';
	link->dial_pause = link->failed_at = 0;
	link->progress_at = nd_loop_now(link->loop);
}

void nd_link_note_delivery(struct nd_link *link)
{
	link->connection.acknowledged_at_progress = link->connection.acknowledged;
	link->furthest = 0;
	if (link->connection.transport)
		note_success(link);
}

void nd_link_drop_connection(struct nd_link *link, const struct nd_error *why)
{
	struct nd_link_connection *connection = &link->connection;
	struct nd_tx_record *record;

	if (!connection->transport)
		return;
	if (why)
		note_failure(link, why);
	link->wire_bytes += connection->transport->sent_bytes;
	nd_loop_cancel_watch(link->loop, &connection->watch);
	nd_hang_up(connection->transport);
	if (connection->sending.owned)
		nd_tx_record_free(connection->sending.record);
	*connection = (struct nd_link_connection){0};

	cds_list_for_each_entry(record, &link->sent, order)
		record->sent_as = 0;
	cds_list_splice(&link->sent, &link->unsent);
	CDS_INIT_LIST_HEAD(&link->sent);
	nd_link_rewind_spool(link);
	nd_link_wake(link);
}

static void socket_signalled(struct nd_watch *watch, uint32_t events)
{
	struct nd_link *link = ND_CONTAINER_OF(watch, struct nd_link, connection.watch);

	link->connection.readable |= events & ~(uint32_t)EPOLLOUT;
	link->connection.writable |= events & EPOLLOUT;
	nd_link_wake(link);
}

static void adopt_connection(struct nd_link *link, struct nd_transport *transport)
{
	struct nd_link_connection *connection = &link->connection;
	const struct nd_plan_interface *interfaces = link->sender->engine->plan->interfaces;
	uint64_t now = nd_loop_now(link->loop);
	struct nd_error err;

	if (link->dial.interface != link->own_interface)
		nd_log_warning("node %d sends through %s, as %s does not reach %s",
			       nd_drain_node(link->drain), interfaces[link->dial.interface].name,
			       interfaces[link->own_interface].name, link->sender->collector.text);
	else if (link->dial.only_own)
		nd_log_info("node %d sends through %s again", nd_drain_node(link->drain),
			    interfaces[link->own_interface].name);
	nd_link_drop_connection(link, NULL);
	*connection = (struct nd_link_connection){
		.transport = transport,
		.interface = link->dial.interface,
		.version = link->dial.version,
		.watch.ready = socket_signalled,
		.readable = true,
		.heard_at = now,
		.spoke_at = now,
	};
	link->down_since = ND_NEVER;
	link->dial_at = now + FAILBACK_INTERVAL;
	if (nd_loop_watch(link->loop, &connection->watch, transport->socket,
			  EPOLLIN | EPOLLOUT | EPOLLET, &err) < 0)
		nd_link_drop_connection(link, &err);
}

static void dial(struct nd_job *job)
{
	nd_dial(&ND_CONTAINER_OF(job, struct nd_link, dial_job)->dial);
}

static void dial_ended(struct nd_task *task)
{
	struct nd_link *link = ND_CONTAINER_OF(task, struct nd_link, dial_job.done);
	struct nd_transport *transport = ND_TAKE(link->dial.transport);
	uint64_t now = nd_loop_now(link->loop);

	link->dialling = false;
	if (link->stopped) {
		nd_hang_up(transport);
	} else if (transport) {
		adopt_connection(link, transport);
	} else if (link->dial.only_own) {
		link->dial_at = link->connection.transport ? now + FAILBACK_INTERVAL : now;
	} else {
		link->down_since = MIN(link->down_since, now);
		note_failure(link, &link->dial.error);
	}
	nd_link_wake(link);
}

void nd_link_keep_connected(struct nd_link *link)
{
	const struct nd_link_connection *connection = &link->connection;
	uint64_t now = nd_loop_now(link->loop);
	struct nd_error err;

	if (connection->transport && now > connection->heard_at + MAX_SILENCE) {
		nd_reject(&err, -ETIME, "it has been silent for %" PRIu64 " s",
			  MAX_SILENCE / ND_SECOND);
		nd_link_drop_connection(link, &err);
	}
	if (link->dialling || now < link->dial_at ||
	    (connection->transport && connection->interface == link->own_interface))
		return;
	link->dialling = true;
	link->dial.only_own = connection->transport;
	link->dial_job = (struct nd_job){.work = dial, .done.run = dial_ended};
	nd_disk_queue_run(link->disk_queue, &link->dial_job, link->loop);
}

static int take_acknowledgement(struct nd_link *link, struct nd_error *err)
{
	struct nd_link_connection *connection = &link->connection;
	const struct nd_relay_reply *reply = &connection->replies.reply;
	struct nd_tx_record *record;

	if (reply->kind != ND_REPLY_DURABLE || reply->value < connection->acknowledged ||
	    reply->value > connection->finished)
		return nd_reject(err, -EPROTO, "it acknowledges what was never sent");
	connection->heard_at = nd_loop_now(link->loop);
	connection->acknowledged = reply->value;

	uint64_t reach = connection->acknowledged - connection->acknowledged_at_progress;
	if (reach > link->furthest || !nd_link_has_backlog(link))
		note_success(link);
	link->furthest = MAX(link->furthest, reach);

	while ((record = nd_first_tx_record(&link->sent)) && record->sent_as <= reply->value) {
		link->delivered_bytes += record->body_size;
		record->acknowledged = true;
		nd_link_note_delivery(link);
		nd_link_unqueue(link, record);
		if (!record->spilling)
			nd_link_give_back(link, record);
	}
	return 0;
}

void nd_link_read_replies(struct nd_link *link)
{
	struct nd_link_connection *connection = &link->connection;
	struct nd_error err;

	while (connection->readable) {
		int r = nd_read_reply(connection->transport, &connection->replies, &err);

		connection->readable = r > 0;
		if (r < 0 || (r > 0 && take_acknowledgement(link, &err) < 0))
			nd_link_drop_connection(link, &err);
	}
}
