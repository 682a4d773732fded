/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/spool_queue.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <stdio.h>

#define RETRY_DELAY (100 * ND_MILLISECOND)
#define FAILURE_DELAY ND_SECOND

/* The next segment is read while less than this waits to be sent. */
#define READ_AHEAD (4 * ND_MIB)

enum {
	MIN_SEGMENTS = 8
};

static struct nd_loop *loop_of(const struct nd_spool_queue *queue)
{
	return nd_disk_queue_loop(queue->disk_queue);
}

static uint64_t now_of(const struct nd_spool_queue *queue)
{
	return nd_loop_now(loop_of(queue));
}

static void wake(struct nd_spool_queue *queue)
{
	nd_loop_ask_turn(loop_of(queue), queue->turn);
}

static void note_error(struct nd_spool_queue *queue, const struct nd_error *err)
{
	char *trouble = queue->trouble;

	if (err && !*trouble)
		nd_log_error("the spool is failing: %s", err->text);
	snprintf(trouble, sizeof(queue->trouble), "%.*s", (int)sizeof(queue->trouble) - 1,
		 err ? err->text : "");
}

/* Chooses the records to spill, oldest first. A stream whose packet finds no room is passed over
 * from there on, so that other streams' metadata and end records can have the room that is kept for
 * them. */
static bool choose(struct nd_spool_queue *queue, uint64_t room)
{
	struct nd_spill *spill = &queue->spill;
	uint64_t attempt = ++queue->spills;
	bool all_fit = true;

	for (struct nd_tx_record *record = queue->ops->after(queue, NULL);
	     record && spill->count < ND_MAX_SPILL && spill->size < room;
	     record = queue->ops->after(queue, record)) {
		uint64_t size = nd_segment_room_for(record);

		if (record->stream && record->stream->skipped_in == attempt)
			continue;
		if (spill->end + spill->size == 0)
			size += nd_segment_header_size();
		if (nd_spool_claim(queue->spool, size, record->essential)) {
			if (!nd_tx_record_fix_body(record)) {
				nd_spool_release(queue->spool, size);
				break;
			}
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
	struct nd_spool_queue *queue = ND_CONTAINER_OF(job, struct nd_spool_queue, spill.job);
	struct nd_spill *spill = &queue->spill;

	spill->error.code = nd_segment_append(queue->spool, spill->segment, spill->end,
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
	struct nd_spool_queue *queue = ND_CONTAINER_OF(task, struct nd_spool_queue, spill.job.done);
	struct nd_spill *spill = &queue->spill;
	struct nd_segment *segment = ND_TAKE(spill->segment);
	bool failed = spill->error.code < 0;

	note_error(queue, failed ? &spill->error : NULL);
	if (failed) {
		nd_spool_release(queue->spool, spill->size);
		segment->sealed = true;
		queue->is_full = true;
		queue->retry_at = now_of(queue) + FAILURE_DELAY;
	} else {
		queue->bytes += spill->size;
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
		queue->ops->safe(queue, record);
	}
	wake(queue);
}

static struct nd_segment *open_segment(struct nd_spool_queue *queue, uint64_t full_size)
{
	struct cds_list_head *segments = &queue->segments;
	struct nd_segment *last = cds_list_entry(segments->prev, struct nd_segment, link);

	return cds_list_empty(segments) || last->sealed || last->size >= full_size ? NULL : last;
}

static void note_room(struct nd_spool_queue *queue, bool all_fit)
{
	const struct nd_spool *spool = queue->spool;

	if (!all_fit && !queue->is_full && spool->limit > 0)
		nd_log_warning(
			"the spool has reached its limit of %s: once the reserve is full, events are lost",
			nd_size_format(spool->limit).text);
	queue->is_full |= !all_fit;
}

void nd_spool_queue_spill(struct nd_spool_queue *queue)
{
	struct nd_spool *spool = queue->spool;
	struct nd_spill *spill = &queue->spill;
	uint64_t now = now_of(queue), full_size = MIN(spool->limit / MIN_SEGMENTS, ND_MAX_SEGMENT);

	if (spill->segment || now < MAX(queue->paused_until, queue->retry_at))
		return;

	struct nd_segment *segment = open_segment(queue, full_size);
	ND_CLEANUP(nd_freep) struct nd_segment *fresh = segment ? NULL : calloc(1, sizeof(*fresh));
	spill->end = segment ? segment->size : 0;
	spill->size = spill->count = 0;
	if (segment || fresh)
		note_room(queue, spool->limit > 0 && choose(queue, full_size - spill->end));
	if (spill->count == 0) {
		queue->paused_until = now + RETRY_DELAY;
		return;
	}
	if (fresh) {
		fresh->number = spool->next_number++;
		fresh->link_number = queue->link_number;
		fresh->collector = queue->collector;
		cds_list_add_tail(&fresh->link, &queue->segments);
	}
	spill->segment = segment ?: ND_TAKE(fresh);
	spill->job = (struct nd_job){.work = write_out, .done.run = written};
	nd_disk_queue_run(queue->disk_queue, &spill->job, loop_of(queue));
}

static struct nd_segment *first_unread(struct nd_spool_queue *queue)
{
	struct nd_segment *segment;

	cds_list_for_each_entry(segment, &queue->segments, link)
		if (segment->read_to < segment->size)
			return segment;
	return NULL;
}

bool nd_spool_queue_is_sent(struct nd_spool_queue *queue)
{
	return cds_list_empty(&queue->loaded) && !first_unread(queue);
}

static void free_records(struct cds_list_head *records)
{
	struct nd_tx_record *record;

	while ((record = nd_first_tx_record(records))) {
		cds_list_del(&record->order);
		nd_tx_record_free(record);
	}
}

void nd_spool_queue_rewind(struct nd_spool_queue *queue)
{
	struct nd_segment *segment;

	queue->epoch++;
	queue->loaded_bytes = 0;
	free_records(&queue->loaded);
	cds_list_for_each_entry(segment, &queue->segments, link) {
		if (segment->delivered)
			continue;
		segment->read_to = segment->last_sent_as = 0;
		segment->loaded = 0;
	}
}

static void read_segment(struct nd_job *job)
{
	struct nd_spool_queue *queue = ND_CONTAINER_OF(job, struct nd_spool_queue, load.job);
	struct nd_load *load = &queue->load;

	load->error.code =
		nd_segment_read(queue->spool, load->segment, &load->reading, &load->error);
}

static void take_reading(struct nd_spool_queue *queue, struct nd_segment *segment,
			 struct nd_segment_reading *reading)
{
	struct nd_tx_record *record;

	if (reading->damaged_bytes > 0 && !segment->damage_logged)
		nd_log_error(
			"%s/%s: %s is damaged, cut short or gone; the collector counts the packets that it misses",
			queue->spool->path, nd_segment_name(segment).text,
			nd_size_format(reading->damaged_bytes).text);
	segment->damage_logged |= reading->damaged_bytes > 0;
	segment->read_to = reading->to;
	if (segment->inherited)
		segment->body_bytes = 0;
	while ((record = nd_first_tx_record(&reading->records))) {
		cds_list_del(&record->order);
		cds_list_add_tail(&record->order, &queue->loaded);
		record->segment = segment;
		segment->loaded++;
		segment->body_bytes += segment->inherited ? record->body_size : 0;
		queue->loaded_bytes += record->head_size + record->body_size;
	}
}

/* Such a file will not read better next time, and all that follows would wait behind it. */
static bool is_permanent_error(int code)
{
	return code == -ENOENT || code == -EIO || code == -EISDIR || code == -ELOOP;
}

static void segment_read(struct nd_task *task)
{
	struct nd_spool_queue *queue = ND_CONTAINER_OF(task, struct nd_spool_queue, load.job.done);
	struct nd_load *load = &queue->load;
	struct nd_segment *segment = ND_TAKE(load->segment);

	if (load->error.code < 0 && !is_permanent_error(load->error.code)) {
		note_error(queue, &load->error);
		load->paused_until = now_of(queue) + FAILURE_DELAY;
	} else if (load->epoch == queue->epoch) {
		segment->sealed |= load->error.code < 0;
		take_reading(queue, segment, &load->reading);
	}
	free_records(&load->reading.records);
	wake(queue);
}

static void load_if_due(struct nd_spool_queue *queue)
{
	struct nd_load *load = &queue->load;

	if (load->segment || queue->loaded_bytes >= READ_AHEAD ||
	    now_of(queue) < load->paused_until)
		return;
	load->segment = first_unread(queue);
	if (!load->segment)
		return;
	load->epoch = queue->epoch;
	load->reading = (struct nd_segment_reading){.from = load->segment->read_to,
						    .to = load->segment->size};
	load->job = (struct nd_job){.work = read_segment, .done.run = segment_read};
	nd_disk_queue_run(queue->disk_queue, &load->job, loop_of(queue));
}

static void remove_segment(struct nd_job *job)
{
	struct nd_spool_queue *queue = ND_CONTAINER_OF(job, struct nd_spool_queue, removal.job);
	struct nd_spool *spool = queue->spool;
	const struct nd_segment *segment = queue->removal.segment;
	struct nd_error err;

	if (nd_segment_remove(spool, segment, &err) < 0)
		nd_log_error("%s", err.text);
	else
		nd_spool_release(spool, segment->size);
}

static void segment_removed(struct nd_task *task)
{
	struct nd_spool_queue *queue =
		ND_CONTAINER_OF(task, struct nd_spool_queue, removal.job.done);
	struct nd_segment *segment = ND_TAKE(queue->removal.segment);

	queue->bytes -= segment->size;
	queue->paused_until = 0;
	cds_list_del(&segment->link);
	free(segment);
	wake(queue);
}

static bool is_acknowledged(const struct nd_spool_queue *queue, const struct nd_segment *segment,
			    uint64_t acknowledged)
{
	return segment != queue->spill.segment && segment != queue->load.segment &&
	       segment->read_to >= segment->size && segment->loaded == 0 &&
	       segment->last_sent_as <= acknowledged;
}

static void remove_if_due(struct nd_spool_queue *queue, bool connected, uint64_t acknowledged)
{
	struct nd_removal *removal = &queue->removal;
	struct nd_segment *segment, *oldest = NULL;

	cds_list_for_each_entry(segment, &queue->segments, link) {
		if (!segment->delivered && !is_acknowledged(queue, segment, acknowledged)) {
			if (segment->read_to < segment->size && connected)
				break; /* nor is any after it */
			continue;
		}
		if (!segment->delivered && segment->last_sent_as > 0)
			queue->ops->delivered(queue, segment->body_bytes);
		segment->delivered = segment->sealed = true;
		oldest = oldest ?: segment;
	}
	if (removal->segment || !oldest)
		return;
	removal->segment = oldest;
	removal->job = (struct nd_job){.work = remove_segment, .done.run = segment_removed};
	nd_disk_queue_run(queue->disk_queue, &removal->job, loop_of(queue));
}

void nd_spool_queue_advance(struct nd_spool_queue *queue, bool connected, uint64_t acknowledged)
{
	remove_if_due(queue, connected, acknowledged);
	if (connected)
		load_if_due(queue);
}

struct nd_tx_record *nd_spool_queue_peek(struct nd_spool_queue *queue)
{
	return nd_first_tx_record(&queue->loaded);
}

void nd_spool_queue_take(struct nd_spool_queue *queue, struct nd_tx_record *record,
			 uint64_t sent_as)
{
	cds_list_del(&record->order);
	record->segment->loaded--;
	record->segment->last_sent_as = sent_as ?: record->segment->last_sent_as;
	queue->loaded_bytes -= record->head_size + record->body_size;
}

void nd_spool_queue_retry_now(struct nd_spool_queue *queue)
{
	queue->paused_until = 0;
}

bool nd_spool_queue_is_empty(const struct nd_spool_queue *queue)
{
	return queue->segments.next == &queue->segments;
}

bool nd_spool_queue_is_writing(const struct nd_spool_queue *queue)
{
	return queue->spill.segment;
}

bool nd_spool_queue_is_idle(const struct nd_spool_queue *queue)
{
	return !queue->spill.segment && !queue->load.segment && !queue->removal.segment;
}

void nd_spool_queue_inherit(struct nd_spool_queue *queue, struct nd_segment *segment)
{
	cds_list_add_tail(&segment->link, &queue->segments);
	queue->bytes += segment->size;
}

void nd_spool_queue_init(struct nd_spool_queue *queue)
{
	CDS_INIT_LIST_HEAD(&queue->segments);
	CDS_INIT_LIST_HEAD(&queue->loaded);
}

void nd_spool_queue_deinit(struct nd_spool_queue *queue)
{
	struct nd_segment *segment, *next;

	cds_list_for_each_entry_safe(segment, next, &queue->segments, link)
		free(segment);
}
