/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeping a link connected, choosing what it sends, and acting on acknowledgements. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A collector sends a heartbeat every second, however busy its disks are. */
#define MAX_SILENCE (6 * ND_SECOND)

#define FIRST_PAUSE (50 * ND_MILLISECOND)
#define MAX_PAUSE (2 * ND_SECOND)

/* How often a link that has moved looks whether its own interface works again. */
#define FAILBACK_INTERVAL (5 * ND_SECOND)

#define RENEWAL_INTERVAL (60 * ND_SECOND)

static void note_failure(struct nd_link *link, const struct nd_error *why)
{
	uint64_t now = nd_loop_now(link->loop);

	link->failed_at = why->code == -ETIME ? 0 : now;
	link->is_refused = nd_is_refusal(why);
	link->dial_at = now + link->dial_pause;
	link->dial_pause = MIN(MAX(2 * link->dial_pause, FIRST_PAUSE), MAX_PAUSE);
	if (strncmp(link->trouble, why->text, sizeof(link->trouble) - 1) == 0)
		return;
	snprintf(link->trouble, sizeof(link->trouble), "%.*s", (int)sizeof(link->trouble) - 1,
		 why->text);
	nd_log_warning("node %d cannot deliver to %s: %s", nd_drain_node(link->drain),
		       link->destination->name.text, why->text);
}

/* Call only on real progress. A welcome or an acknowledgement of repeated records is not that: a
 * collector whose disk is full gives both. */
static void note_success(struct nd_link *link)
{
	if (*link->trouble)
		nd_log_info("node %d delivers to %s again", nd_drain_node(link->drain),
			    link->destination->name.text);
	*link->trouble = '\0';
	link->is_refused = false;
	link->dial_pause = link->failed_at = 0;
	link->progress_at = nd_loop_now(link->loop);
}

void nd_link_note_delivery(struct nd_link *link, uint64_t bytes)
{
	link->delivered_bytes += bytes;
	link->acknowledged_at_progress = nd_tx_connection_progress(link->connection).acknowledged;
	link->furthest = 0;
	if (link->connection)
		note_success(link);
}

void nd_link_drop_connection(struct nd_link *link, const struct nd_error *why)
{
	struct nd_tx_record *record;

	if (!link->connection)
		return;
	/* The collector closes a connection as soon as it has greeted its replacement. */
	if (why && !(link->dialling && link->replaces))
		note_failure(link, why);
	link->wire_bytes += nd_tx_connection_progress(link->connection).wire_bytes;
	nd_tx_connection_free(ND_TAKE(link->connection));
	link->acknowledged_at_progress = 0;

	cds_list_for_each_entry(record, &link->sent, order)
		record->sent_as = 0;
	cds_list_splice(&link->sent, &link->unsent);
	CDS_INIT_LIST_HEAD(&link->sent);
	nd_spool_queue_rewind(&link->spool);
	nd_link_wake(link);
}

static struct nd_tx_record *peek(struct nd_link *link)
{
	return nd_spool_queue_is_sent(&link->spool) ? nd_first_tx_record(&link->unsent)
						    : nd_spool_queue_peek(&link->spool);
}

/* The collector would refuse this oversized record for ever, and every other session would wait
 * behind it. */
static void leave_out(struct nd_link *link, struct nd_tx_record *record)
{
	nd_log_error("lost a packet of %s: %s takes none over %s until it is upgraded",
		     nd_size_format(record->body_size).text, link->destination->name.text,
		     nd_size_format(ND_RELAY_MAX_V1_PACKET).text);
	record->outcome = ND_TX_GIVEN_UP;
	if (record->segment)
		nd_spool_queue_take(&link->spool, record, 0);
	else
		nd_link_unqueue(link, record);
	nd_link_return_record(link, record);
}

static struct nd_tx_record *next_record(struct nd_tx_supplier *supplier, uint64_t number)
{
	struct nd_link *link = ND_CONTAINER_OF(supplier, struct nd_link, supplier);
	struct nd_tx_record *record;

	while ((record = peek(link)) && link->version == 1 &&
	       record->body_size > ND_RELAY_MAX_V1_PACKET) {
		if (record->spilling)
			return NULL;
		leave_out(link, record);
	}
	if (!record)
		return NULL;
	record->sent_as = number;
	if (record->segment) {
		nd_spool_queue_take(&link->spool, record, number);
	} else {
		cds_list_del(&record->order);
		cds_list_add_tail(&record->order, &link->sent);
	}
	return record;
}

void nd_link_adopt_connection(struct nd_link *link, struct nd_transport *transport)
{
	const struct nd_plan_interface *interfaces = link->sender->engine->plan->interfaces;
	uint64_t now = nd_loop_now(link->loop);
	struct nd_error err;

	if (link->dial.interface != link->own_interface)
		nd_log_warning("node %d sends through %s, as %s does not reach %s",
			       nd_drain_node(link->drain), interfaces[link->dial.interface].name,
			       interfaces[link->own_interface].name, link->destination->name.text);
	else if (link->dial.only_own)
		nd_log_info("node %d sends through %s again", nd_drain_node(link->drain),
			    interfaces[link->own_interface].name);
	nd_link_drop_connection(link, NULL);
	link->version = link->dial.version;
	link->supplier = (struct nd_tx_supplier){link->loop, &link->turn, next_record,
						 link->version >= 3 ? &link->sender->spool : NULL};
	link->interface = link->dial.interface;
	link->down_since = ND_NEVER;
	link->dial_at = link->interface == link->own_interface ? now : now + FAILBACK_INTERVAL;
	if (nd_tx_connection_new(&link->connection, &link->supplier, transport,
				 link->sender->hello.compression, link->dial.lacks_room, &err) < 0)
		note_failure(link, &err);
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
		nd_disconnect(transport);
	} else if (transport) {
		nd_link_adopt_connection(link, transport);
	} else if (link->replaces) {
		if (!link->dial.only_own)
			nd_log_warning("node %d cannot renew its connection to %s: %s",
				       nd_drain_node(link->drain), link->destination->name.text,
				       link->dial.error.text);
		link->dial_at = !link->connection ? now
						  : now + (link->dial.only_own ? FAILBACK_INTERVAL
									       : RENEWAL_INTERVAL);
	} else {
		link->down_since = MIN(link->down_since, now);
		note_failure(link, &link->dial.error);
	}
	nd_link_wake(link);
}

/* The collector learns of a new certificate only from a new handshake. */
static bool needs_renewal(const struct nd_transport *transport)
{
	return nd_transport_is_worn(transport) ||
	       (transport->verified_by &&
		!gnutls_x509_crt_equals(transport->verified_by->certificate,
					transport->credentials->certificate));
}

void nd_link_keep_connected(struct nd_link *link)
{
	uint64_t now = nd_loop_now(link->loop);
	struct nd_error err;

	if (link->connection &&
	    now > nd_tx_connection_progress(link->connection).heard_at + MAX_SILENCE) {
		nd_reject(&err, -ETIME, "it has been silent for %" PRIu64 " s",
			  MAX_SILENCE / ND_SECOND);
		nd_link_drop_connection(link, &err);
	}

	const int is_reloaded =
		link->connection
			? nd_transport_verify_again(nd_tx_connection_transport(link->connection),
						    &link->sender->tls, &err)
			: 0;
	if (is_reloaded < 0)
		nd_link_drop_connection(link, &err);
	else if (is_reloaded)
		link->dial_at = now;

	const bool is_good =
		link->connection && !needs_renewal(nd_tx_connection_transport(link->connection));
	if (link->dialling || now < link->dial_at ||
	    (is_good && link->interface == link->own_interface))
		return;
	link->dialling = true;
	link->replaces = link->connection;
	link->dial.only_own = is_good;
	link->dial_job = (struct nd_job){.work = dial, .done.run = dial_ended};
	nd_disk_queue_run(link->disk_queue, &link->dial_job, link->loop);
}

static void take_acknowledgement(struct nd_link *link)
{
	uint64_t acknowledged = nd_tx_connection_progress(link->connection).acknowledged;
	uint64_t reach = acknowledged - link->acknowledged_at_progress;
	struct nd_tx_record *record;

	if (reach > link->furthest || !nd_link_has_backlog(link))
		note_success(link);
	link->furthest = MAX(link->furthest, reach);

	while ((record = nd_first_tx_record(&link->sent)) && record->sent_as <= acknowledged) {
		record->acknowledged = true;
		nd_link_note_delivery(link, record->body_size);
		nd_link_unqueue(link, record);
		if (!record->spilling)
			nd_link_return_record(link, record);
	}
}

static void read_replies(struct nd_link *link)
{
	struct nd_error err;

	for (int r; link->connection && (r = nd_tx_connection_read(link->connection, &err)) != 0;)
		if (r < 0)
			nd_link_drop_connection(link, &err);
		else
			take_acknowledgement(link);
}

void nd_link_exchange(struct nd_link *link)
{
	struct nd_error err;

	read_replies(link);
	if (!link->connection || nd_tx_connection_send(link->connection, &err) == 0)
		return;
	read_replies(link); /* it may have said why */
	nd_link_drop_connection(link, &err);
}
