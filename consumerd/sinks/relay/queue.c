/* SPDX-License-Identifier: GPL-2.0-only */
/* The records that a link has in memory: taking them in, and giving them back. */
#include "common/clock.h"
#include "consumerd/sinks/relay/link.h"

#include <errno.h>

/* With no room in the spool, how long somebody waits for a collector that does nothing. */
#define PATIENCE (5 * ND_SECOND)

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
	int r = holds_ring ? nd_shipment_copy_body(shipment) : 0;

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

static bool is_awaited(const struct nd_shipment *shipment)
{
	return shipment->awaited ||
	       (shipment->consignor && shipment->number < shipment->consignor->awaited_until);
}

static bool somebody_waits(struct nd_link *link)
{
	struct nd_shipment *shipment;

	cds_list_for_each_entry(shipment, &link->urgent, urgency)
		if (shipment->awaited)
			return true;
	return false;
}

/* Call it after the spool has had its chance. */
void nd_link_give_up_if_stuck(struct nd_link *link)
{
	if (nd_loop_now(link->loop) < link->progress_at + PATIENCE || link->spool.spill.segment ||
	    !somebody_waits(link))
		return;

	/* What is essential may fit once the packets before it are gone. */
	for (int essential = 0; essential <= 1 && !link->spool.spill.segment; essential++) {
		struct nd_shipment *shipment, *next;
		uint64_t epoch = link->spool.epoch;

		for (shipment = nd_link_oldest(link); shipment; shipment = next) {
			next = nd_link_after(link, shipment);
			if (shipment->essential != essential || !is_awaited(shipment))
				continue;
			shipment->outcome = essential && postpone(link, shipment)
						    ? ND_SHIPMENT_POSTPONED
						    : ND_SHIPMENT_GIVEN_UP;
			nd_link_unqueue(link, shipment);
			nd_link_give_back(link, shipment);
			if (link->spool.epoch != epoch)
				return; /* the lists have changed; there will be another turn */
		}
		link->spool.rest_until = 0;
		nd_link_spill_if_due(link);
	}
}
