/* SPDX-License-Identifier: GPL-2.0-only */
/* When a link's records go from memory to the spool, and which. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/net/sender/link.h"

#include <stdio.h>
#include <string.h>

/* How long an `lttng` command, or a ring, waits for a collector that is making progress. */
#define PROGRESS_TIMEOUT (3 * ND_SECOND)

/* A link that is down keeps records in memory this long, so that they share a write. */
#define GATHERING (500 * ND_MILLISECOND)

#define REST (100 * ND_MILLISECOND)
#define REST_AFTER_FAILURE ND_SECOND

/* Room comes back a segment at a time. */
#define MAX_SEGMENT (8 * ND_MIB)
enum {
	MIN_SEGMENTS = 8
};

void nd_link_note_spool_trouble(struct nd_link *link, const struct nd_error *err)
{
	char *trouble = link->spool.trouble;

	if (err && !*trouble)
		nd_log_error("the spool is failing: %s", err->text);
	snprintf(trouble, sizeof(link->spool.trouble), "%.*s", (int)sizeof(link->spool.trouble) - 1,
		 err ? err->text : "");
}

/* The other half of the reserve takes what comes while the spool is being written. */
static uint64_t parked_limit(const struct nd_link *link)
{
	return nd_drain_home(link->drain)->reserve.allowed / 2 / link->sharers;
}

static bool is_due(struct nd_link *link)
{
	const struct nd_tx_record *oldest = nd_link_oldest(link);
	uint64_t now = nd_loop_now(link->loop);
	bool down = link->down_since != ND_NEVER,
	     stuck = now >= link->progress_at + PROGRESS_TIMEOUT;

	if (!oldest)
		return false;
	if (link->stopped || link->parked_bytes > parked_limit(link) ||
	    ((down || stuck) && now >= oldest->queued_at + GATHERING))
		return true;
	if (cds_list_empty(&link->urgent))
		return false;

	/* A snapshot would otherwise wait out its timeout for each packet. */
	bool far_behind = link->spool.bytes > 2 * MAX_SEGMENT;
	return down || stuck || far_behind ||
	       now >= cds_list_first_entry(&link->urgent, struct nd_tx_record, urgency)->queued_at +
			       PROGRESS_TIMEOUT;
}

/* Oldest first. A stream whose packet finds no room is passed over from there on, so that other
 * streams' metadata and ends can have the room that is kept for them. */
static bool choose(struct nd_link *link, uint64_t room)
{
	struct nd_spill *spill = &link->spool.spill;
	uint64_t attempt = ++link->spool.spills;
	bool all_fit = true;

	for (struct nd_tx_record *record = nd_link_oldest(link);
	     record && spill->count < ND_MAX_SPILL && spill->size < room;
	     record = nd_link_after(link, record)) {
		uint64_t size = nd_segment_room_for(record);

		if (record->stream && record->stream->skipped_in == attempt)
			continue;
		if (spill->end + spill->size == 0)
			size += nd_segment_header_size();
		if (nd_spool_claim(&link->sender->spool, size, record->essential)) {
			record->spilling = true;
			spill->records[spill->count++] = record;
			spill->size += size;
			continue;
		}
		all_fit = false;
		if (!record->stream)
			break; /* what follows may be of its stream */
		record->stream->skipped_in = attempt;
	}
	return all_fit;
}

static void write_out(struct nd_job *job)
{
	struct nd_link *link = ND_CONTAINER_OF(job, struct nd_link, spool.spill.job);
	struct nd_spill *spill = &link->spool.spill;

	spill->error.code = nd_segment_append(&link->sender->spool, spill->segment, spill->end,
					      spill->records, spill->count, &spill->error);
}

/* What this connection has already carried need not be read back for it. */
static void add_to_segment(struct nd_segment *segment, const struct nd_tx_record *record)
{
	bool all_sent = segment->read_to == segment->size && segment->loaded == 0;

	segment->size += nd_segment_room_for(record);
	segment->body_bytes += record->acknowledged ? 0 : record->body_size;
	if (!all_sent || !(record->sent_as || record->acknowledged))
		return;
	segment->read_to = segment->size;
	if (!record->acknowledged)
		segment->last_sent_as = MAX(segment->last_sent_as, record->sent_as);
}

static void written(struct nd_task *task)
{
	struct nd_link *link = ND_CONTAINER_OF(task, struct nd_link, spool.spill.job.done);
	struct nd_spill *spill = &link->spool.spill;
	struct nd_segment *segment = ND_TAKE(spill->segment);
	bool failed = spill->error.code < 0;

	nd_link_note_spool_trouble(link, failed ? &spill->error : NULL);
	if (failed) {
		nd_spool_release(&link->sender->spool, spill->size);
		segment->sealed = true;
		link->spool_is_full = true;
		link->spool.retry_at = nd_loop_now(link->loop) + REST_AFTER_FAILURE;
	} else {
		link->spool.bytes += spill->size;
		if (spill->end == 0)
			segment->size = segment->read_to = nd_segment_header_size();
	}
	for (size_t i = 0; i < spill->count; i++) {
		struct nd_tx_record *record = spill->records[i];

		record->spilling = false;
		if (failed && !record->acknowledged)
			continue;
		if (!failed)
			add_to_segment(segment, record);
		if (!record->acknowledged)
			nd_link_unqueue(link, record);
		nd_link_give_back(link, record);
	}
	nd_link_wake(link);
}

static struct nd_segment *open_segment(struct nd_link *link, uint64_t full_size)
{
	struct cds_list_head *segments = &link->spool.segments;
	struct nd_segment *last = cds_list_entry(segments->prev, struct nd_segment, link);

	return cds_list_empty(segments) || last->sealed || last->size >= full_size ? NULL : last;
}

static void note_room(struct nd_link *link, bool all_fit)
{
	const struct nd_spool *spool = &link->sender->spool;

	if (!all_fit && !link->spool_is_full && spool->limit > 0)
		nd_log_warning(
			"the spool has reached its limit of %s: once the reserve is full, events are lost",
			nd_size_format(spool->limit).text);
	link->spool_is_full |= !all_fit;
}

void nd_link_spill_if_due(struct nd_link *link)
{
	struct nd_spool *spool = &link->sender->spool;
	struct nd_spill *spill = &link->spool.spill;
	uint64_t now = nd_loop_now(link->loop),
		 full_size = MIN(spool->limit / MIN_SEGMENTS, MAX_SEGMENT);

	if (!nd_link_oldest(link) && link->down_since == ND_NEVER)
		link->spool_is_full = false;
	if (spill->segment || now < MAX(link->spool.rest_until, link->spool.retry_at) ||
	    !is_due(link))
		return;

	struct nd_segment *segment = open_segment(link, full_size);
	ND_CLEANUP(nd_freep) struct nd_segment *fresh = segment ? NULL : calloc(1, sizeof(*fresh));
	spill->end = segment ? segment->size : 0;
	spill->size = spill->count = 0;
	if (segment || fresh)
		note_room(link, spool->limit > 0 && choose(link, full_size - spill->end));
	if (spill->count == 0) {
		link->spool.rest_until = now + REST;
		return;
	}
	if (fresh) {
		fresh->number = spool->next_number++;
		fresh->link_number = link->number;
		cds_list_add_tail(&fresh->link, &link->spool.segments);
	}
	spill->segment = segment ?: ND_TAKE(fresh);
	spill->job = (struct nd_job){.work = write_out, .done.run = written};
	nd_disk_queue_run(link->disk_queue, &spill->job, link->loop);
}
