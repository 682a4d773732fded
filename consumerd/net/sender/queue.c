/* SPDX-License-Identifier: GPL-2.0-only */
/* The records that a link has in memory: taking them in, and giving them back. */
#include "common/clock.h"
#include "consumerd/net/sender/link.h"

#include <string.h>

#include <errno.h>

/* With no room in the spool, how long a collector must have done nothing before a record goes. */
#define PATIENCE (5 * ND_SECOND)

/* A larger packet is read from its ring where that is safe, as copies would double the ring. */
#define MAX_NEEDLESS_COPY (8 * ND_MIB)

#define MAX_POSTPONED_BYTES (64 * ND_MIB)

enum {
	MAX_POSTPONED = 65536
};

static bool is_parked(const struct nd_shipment *shipment)
{
	return shipment->packet && nd_packet_is_parked(shipment->packet);
}

static void arrive(struct nd_task *task)
{
	struct nd_shipment *shipment = ND_CONTAINER_OF(task, struct nd_shipment, task);
	struct nd_link *link = shipment->link;
	bool holds_ring = shipment->packet && !is_parked(shipment);
	bool stays = shipment->is_steady && shipment->body_size > MAX_NEEDLESS_COPY;
	int r = holds_ring && !stays ? nd_shipment_copy_body(shipment) : 0;

	if (r < 0) {
		shipment->outcome = r == -EFAULT ? ND_SHIPMENT_UNREADABLE : ND_SHIPMENT_GIVEN_UP;
		nd_link_give_back(link, shipment);
		return;
	}
	shipment->queued_at = nd_loop_now(link->loop);
	if (!nd_link_has_backlog(link) && link->down_since == ND_NEVER)
		link->progress_at = shipment->queued_at;
	cds_list_add_tail(&shipment->order, &link->unsent);
	link->memory_bytes += shipment->body_size;
	link->parked_bytes += is_parked(shipment) ? shipment->body_size : 0;
	if (shipment->awaited || holds_ring)
		cds_list_add_tail(&shipment->urgency, &link->urgent);
	if (shipment->awaited && shipment->consignor)
		shipment->consignor->awaited_until = shipment->number + 1;
	nd_link_wake(link);
}

void nd_link_ship(struct nd_link *link, struct nd_shipment *shipment)
{
	shipment->link = link;
	shipment->task.run = arrive;
	nd_loop_post(link->loop, &shipment->task);
}

struct nd_shipment *nd_link_after(struct nd_link *link, struct nd_shipment *shipment)
{
	struct cds_list_head *next = shipment->order.next;

	if (next == &link->sent)
		return nd_first_shipment(&link->unsent);
	return next == &link->unsent ? NULL : cds_list_entry(next, struct nd_shipment, order);
}

void nd_link_unqueue(struct nd_link *link, struct nd_shipment *shipment)
{
	cds_list_del(&shipment->order);
	cds_list_del_init(&shipment->urgency);
	link->memory_bytes -= shipment->body_size;
	link->parked_bytes -= is_parked(shipment) ? shipment->body_size : 0;
	if (!shipment->home) {
		link->postponed_count--;
		link->postponed_bytes -= shipment->body_size;
	}
}

void nd_link_give_back(struct nd_link *link, struct nd_shipment *shipment)
{
	nd_link_stop_using(link, shipment);
	if (!shipment->home) {
		nd_shipment_free(shipment);
		return;
	}
	shipment->task.run = shipment->returned;
	nd_loop_post(shipment->home, &shipment->task);
}

/* Nobody has to wait for a copy, and the collector may yet come back. */
static bool postpone(struct nd_link *link, struct nd_shipment *shipment)
{
	bool has_room = link->postponed_count < MAX_POSTPONED &&
			link->postponed_bytes < MAX_POSTPONED_BYTES;
	struct nd_shipment *copy = has_room ? nd_shipment_copy(shipment) : NULL;

	if (!copy)
		return false;
	cds_list_add(&copy->order, &shipment->order);
	link->memory_bytes += copy->body_size;
	link->postponed_bytes += copy->body_size;
	link->postponed_count++;
	return true;
}

/* One that is frozen or slow may yet take everything. */
static bool collector_is_failing(const struct nd_link *link)
{
	return link->failed_at && (!link->connection.transport ||
				   nd_loop_now(link->loop) < link->failed_at + PATIENCE);
}

/* A chunk's end has no stream. It follows all that the chunk held, and is only ever postponed. */
static bool must_go(const struct nd_link *link, const struct nd_shipment *shipment)
{
	const struct nd_consignor *consignor = shipment->consignor;

	if (!consignor)
		return shipment->awaited;
	return shipment->number < consignor->awaited_until &&
	       (consignor->erased || (consignor->gives_up && collector_is_failing(link)));
}

static bool any_must_go(struct nd_link *link)
{
	struct nd_shipment *shipment;

	cds_list_for_each_entry(shipment, &link->urgent, urgency)
		if (must_go(link, shipment))
			return true;
	return false;
}

/* The collector would report them as lost. */
static void hide_erased_packets(struct nd_shipment *shipment)
{
	if (shipment->consignor && shipment->consignor->erased)
		memset(shipment->head + offsetof(struct nd_record_fields, packets), 0,
		       sizeof(uint64_t));
}

/* Call it after the spool has had its chance. */
void nd_link_give_up_if_stuck(struct nd_link *link)
{
	if (nd_loop_now(link->loop) < link->progress_at + PATIENCE || link->spool.spill.segment ||
	    !any_must_go(link))
		return;

	/* What is essential may fit once the packets before it are gone. */
	for (int essential = 0; essential <= 1 && !link->spool.spill.segment; essential++) {
		struct nd_shipment *shipment, *next;
		uint64_t epoch = link->spool.epoch;

		for (shipment = nd_link_oldest(link); shipment; shipment = next) {
			next = nd_link_after(link, shipment);
			hide_erased_packets(shipment);
			if (shipment->essential != essential || !must_go(link, shipment))
				continue;
			shipment->outcome = essential && postpone(link, shipment)
						    ? ND_SHIPMENT_POSTPONED
						    : ND_SHIPMENT_GIVEN_UP;
			if (shipment->outcome == ND_SHIPMENT_GIVEN_UP && !shipment->consignor)
				continue;
			nd_link_unqueue(link, shipment);
			nd_link_give_back(link, shipment);
			if (link->spool.epoch != epoch)
				return; /* the lists have changed; there will be another turn */
		}
		link->spool.rest_until = 0;
		nd_link_spill_if_due(link);
	}
}
