/* SPDX-License-Identifier: GPL-2.0-only */
/* The records that a link has in memory: taking them in, spooling them, and giving them back. */
#include "common/clock.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>
#include <string.h>

/* With no room in the spool, how long a collector must make no progress before a record is given
 * up. */
#define GIVE_UP_TIMEOUT (5 * ND_SECOND)

/* How long an `lttng` command, or a ring, waits for a collector that is making progress. */
#define PROGRESS_TIMEOUT (3 * ND_SECOND)

/* A link that is down keeps records in memory this long, so that they share a write. */
#define SPILL_DELAY (500 * ND_MILLISECOND)

#define MAX_POSTPONED_BYTES (64 * ND_MIB)

enum {
	MAX_POSTPONED = 65536
};

static struct nd_link *link_of(struct nd_spool_queue *spool)
{
	return ND_CONTAINER_OF(spool, struct nd_link, spool);
}

/* One that is still in its ring counts too, as it may be parked at any time. */
static uint64_t parked_size(const struct nd_tx_record *record)
{
	return record->packet && !record->holds_ring ? record->body_size : 0;
}

static void arrive(struct nd_task *task)
{
	struct nd_tx_record *record = ND_CONTAINER_OF(task, struct nd_tx_record, task);
	struct nd_link *link = record->link;
	bool stays = record->is_steady && record->body_size > ND_TX_MAX_COPY;
	int r = record->holds_ring && !stays ? nd_tx_record_copy_body(record) : 0;

	if (r < 0) {
		record->outcome = r == -EFAULT ? ND_TX_UNREADABLE : ND_TX_GIVEN_UP;
		nd_link_return_record(link, record);
		return;
	}
	record->queued_at = nd_loop_now(link->loop);
	if (!nd_link_has_backlog(link) && link->down_since == ND_NEVER)
		link->progress_at = record->queued_at;
	cds_list_add_tail(&record->order, &link->unsent);
	link->memory_bytes += record->body_size;
	link->parked_bytes += parked_size(record);
	if (record->urgent || record->holds_ring)
		cds_list_add_tail(&record->urgency, &link->urgent);
	if (record->urgent && record->stream)
		record->stream->urgent_until = record->number + 1;
	nd_link_wake(link);
}

void nd_link_submit(struct nd_link *link, struct nd_tx_record *record)
{
	record->link = link;
	record->task.run = arrive;
	nd_loop_post(link->loop, &record->task);
}

static struct nd_tx_record *record_after(struct nd_spool_queue *spool, struct nd_tx_record *record)
{
	struct nd_link *link = link_of(spool);

	if (!record)
		return nd_link_oldest(link);

	struct cds_list_head *next = record->order.next;
	if (next == &link->sent)
		return nd_first_tx_record(&link->unsent);
	return next == &link->unsent ? NULL : cds_list_entry(next, struct nd_tx_record, order);
}

void nd_link_unqueue(struct nd_link *link, struct nd_tx_record *record)
{
	cds_list_del(&record->order);
	cds_list_del_init(&record->urgency);
	link->memory_bytes -= record->body_size;
	link->parked_bytes -= parked_size(record);
	if (!record->home) {
		link->postponed_count--;
		link->postponed_bytes -= record->body_size;
	}
}

void nd_link_return_record(struct nd_link *link, struct nd_tx_record *record)
{
	struct nd_error err;

	if (link->connection && nd_tx_connection_detach(link->connection, record, &err) < 0)
		nd_link_drop_connection(link, &err);
	if (!record->home) {
		nd_tx_record_free(record);
		return;
	}
	record->task.run = record->returned;
	nd_loop_post(record->home, &record->task);
}

static void record_is_safe(struct nd_spool_queue *spool, struct nd_tx_record *record)
{
	if (!record->acknowledged)
		nd_link_unqueue(link_of(spool), record);
	nd_link_return_record(link_of(spool), record);
}

static void segment_delivered(struct nd_spool_queue *spool, uint64_t bytes)
{
	nd_link_note_delivery(link_of(spool), bytes);
}

const struct nd_spool_queue_ops nd_link_spool_ops = {record_after, record_is_safe,
						     segment_delivered};

/* The other half of the reserve takes what comes while the spool is being written. */
static uint64_t parked_limit(const struct nd_link *link)
{
	return nd_drain_home(link->drain)->reserve.allowed / 2 / link->sharers;
}

static bool spill_is_due(struct nd_link *link)
{
	const struct nd_tx_record *oldest = nd_link_oldest(link);
	uint64_t now = nd_loop_now(link->loop);
	bool down = link->down_since != ND_NEVER,
	     stuck = now >= link->progress_at + PROGRESS_TIMEOUT;

	if (!oldest)
		return false;
	if (link->stopped || link->parked_bytes > parked_limit(link) ||
	    ((down || stuck) && now >= oldest->queued_at + SPILL_DELAY))
		return true;
	if (cds_list_empty(&link->urgent))
		return false;

	/* A snapshot would otherwise wait out its timeout for each packet. */
	bool far_behind = link->spool.bytes > 2 * ND_MAX_SEGMENT;
	return down || stuck || far_behind ||
	       now >= cds_list_first_entry(&link->urgent, struct nd_tx_record, urgency)->queued_at +
			       PROGRESS_TIMEOUT;
}

void nd_link_spill_if_due(struct nd_link *link)
{
	if (!nd_link_oldest(link) && link->down_since == ND_NEVER)
		link->spool.is_full = false;
	if (spill_is_due(link))
		nd_spool_queue_spill(&link->spool);
}

/* Replaces the record with a copy in memory, so that its owner stops waiting while the collector
 * may still come back. */
static bool postpone(struct nd_link *link, struct nd_tx_record *record)
{
	bool has_room = link->postponed_count < MAX_POSTPONED &&
			link->postponed_bytes < MAX_POSTPONED_BYTES;
	struct nd_tx_record *copy = has_room ? nd_tx_record_copy(record) : NULL;

	if (!copy)
		return false;
	cds_list_add(&copy->order, &record->order);
	link->memory_bytes += copy->body_size;
	link->postponed_bytes += copy->body_size;
	link->postponed_count++;
	return true;
}

/* A collector that is only frozen or slow is not failing: it may yet take everything. */
static bool collector_is_failing(const struct nd_link *link)
{
	return link->failed_at &&
	       (!link->connection || nd_loop_now(link->loop) < link->failed_at + GIVE_UP_TIMEOUT);
}

/* A chunk's end has no stream. It follows all that the chunk held, and is only ever postponed. */
static bool must_give_up(const struct nd_link *link, const struct nd_tx_record *record)
{
	const struct nd_tx_stream *stream = record->stream;

	if (!stream)
		return record->urgent;
	return record->number < stream->urgent_until &&
	       (stream->erased || (stream->gives_up && collector_is_failing(link)));
}

static bool must_give_up_any(struct nd_link *link)
{
	struct nd_tx_record *record;

	cds_list_for_each_entry(record, &link->urgent, urgency)
		if (must_give_up(link, record))
			return true;
	return false;
}

/* Zeroes the packet count of a cleared stream's record, or the collector would report the skipped
 * packets as lost. */
static void hide_erased_packets(struct nd_tx_record *record)
{
	if (record->stream && record->stream->erased)
		memset(record->head + offsetof(struct nd_record_fields, packets), 0,
		       sizeof(uint64_t));
}

/* Call it after the spool has had its chance. */
void nd_link_give_up_if_stuck(struct nd_link *link)
{
	if (nd_loop_now(link->loop) < link->progress_at + GIVE_UP_TIMEOUT ||
	    nd_spool_queue_is_writing(&link->spool) || !must_give_up_any(link))
		return;

	/* What is essential may fit once the packets before it are gone. */
	for (int essential = 0; essential <= 1 && !nd_spool_queue_is_writing(&link->spool);
	     essential++) {
		struct nd_tx_record *record, *next;
		uint64_t epoch = link->spool.epoch;

		for (record = nd_link_oldest(link); record; record = next) {
			next = record_after(&link->spool, record);
			hide_erased_packets(record);
			if (record->essential != essential || !must_give_up(link, record))
				continue;
			record->outcome = essential && postpone(link, record) ? ND_TX_POSTPONED
									      : ND_TX_GIVEN_UP;
			if (record->outcome == ND_TX_GIVEN_UP && !record->stream)
				continue;
			nd_link_unqueue(link, record);
			nd_link_return_record(link, record);
			if (link->spool.epoch != epoch)
				return; /* the lists have changed; there will be another turn */
		}
		nd_spool_queue_retry_now(&link->spool);
		nd_link_spill_if_due(link);
	}
}
