/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading a link's spool back for its connection, and removing what is acknowledged. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>

/* The next segment is read while less than this waits to be sent. */
#define READ_AHEAD (4 * ND_MIB)

#define REST ND_SECOND

static struct nd_segment *first_unread(struct nd_link *link)
{
	struct nd_segment *segment;

	cds_list_for_each_entry(segment, &link->spool.segments, link)
		if (segment->read_to < segment->size)
			return segment;
	return NULL;
}

bool nd_link_spool_is_sent(struct nd_link *link)
{
	return cds_list_empty(&link->spool.loaded) && !first_unread(link);
}

static void free_records(struct cds_list_head *records)
{
	struct nd_tx_record *record;

	while ((record = nd_first_tx_record(records))) {
		cds_list_del(&record->order);
		nd_tx_record_free(record);
	}
}

void nd_link_rewind_spool(struct nd_link *link)
{
	struct nd_segment *segment;

	link->spool.epoch++;
	link->spool.loaded_bytes = 0;
	free_records(&link->spool.loaded);
	cds_list_for_each_entry(segment, &link->spool.segments, link) {
		if (segment->delivered)
			continue;
		segment->read_to = segment->last_sent_as = 0;
		segment->loaded = 0;
	}
}

static void read_segment(struct nd_job *job)
{
	struct nd_link *link = ND_CONTAINER_OF(job, struct nd_link, spool.load.job);
	struct nd_load *load = &link->spool.load;

	load->error.code =
		nd_segment_read(&link->sender->spool, load->segment, &load->reading, &load->error);
}

static void take_reading(struct nd_link *link, struct nd_segment *segment,
			 struct nd_segment_reading *reading)
{
	struct nd_tx_record *record;

	if (reading->damaged_bytes > 0 && !segment->complained)
		nd_log_error(
			"%s/%s: %s is damaged, cut short or gone; the collector counts the packets that it misses",
			link->sender->spool.path, nd_segment_name(segment).text,
			nd_size_format(reading->damaged_bytes).text);
	segment->complained |= reading->damaged_bytes > 0;
	segment->read_to = reading->to;
	if (segment->inherited)
		segment->body_bytes = 0;
	while ((record = nd_first_tx_record(&reading->records))) {
		cds_list_del(&record->order);
		cds_list_add_tail(&record->order, &link->spool.loaded);
		record->segment = segment;
		segment->loaded++;
		segment->body_bytes += segment->inherited ? record->body_size : 0;
		link->spool.loaded_bytes += record->head_size + record->body_size;
	}
}

/* Such a file will not read better next time, and all that follows would wait behind it. */
static bool is_beyond_hope(int code)
{
	return code == -ENOENT || code == -EIO || code == -EISDIR || code == -ELOOP;
}

static void segment_read(struct nd_task *task)
{
	struct nd_link *link = ND_CONTAINER_OF(task, struct nd_link, spool.load.job.done);
	struct nd_load *load = &link->spool.load;
	struct nd_segment *segment = ND_TAKE(load->segment);

	if (load->error.code < 0 && !is_beyond_hope(load->error.code)) {
		nd_link_note_spool_trouble(link, &load->error);
		load->rest_until = nd_loop_now(link->loop) + REST;
	} else if (load->epoch == link->spool.epoch) {
		segment->sealed |= load->error.code < 0;
		take_reading(link, segment, &load->reading);
	}
	free_records(&load->reading.records);
	nd_link_wake(link);
}

static void load_if_due(struct nd_link *link)
{
	struct nd_load *load = &link->spool.load;

	if (load->segment || !link->connection.transport ||
	    link->spool.loaded_bytes >= READ_AHEAD || nd_loop_now(link->loop) < load->rest_until)
		return;
	load->segment = first_unread(link);
	if (!load->segment)
		return;
	load->epoch = link->spool.epoch;
	load->reading = (struct nd_segment_reading){.from = load->segment->read_to,
						    .to = load->segment->size};
	load->job = (struct nd_job){.work = read_segment, .done.run = segment_read};
	nd_disk_queue_run(link->disk_queue, &load->job, link->loop);
}

static void remove_segment(struct nd_job *job)
{
	struct nd_link *link = ND_CONTAINER_OF(job, struct nd_link, spool.removal.job);
	struct nd_spool *spool = &link->sender->spool;
	const struct nd_segment *segment = link->spool.removal.segment;
	struct nd_error err;

	if (nd_segment_remove(spool, segment, &err) < 0)
		nd_log_error("%s", err.text);
	else
		nd_spool_release(spool, segment->size);
}

static void segment_removed(struct nd_task *task)
{
	struct nd_link *link = ND_CONTAINER_OF(task, struct nd_link, spool.removal.job.done);
	struct nd_segment *segment = ND_TAKE(link->spool.removal.segment);

	link->spool.bytes -= segment->size;
	link->spool.rest_until = 0;
	cds_list_del(&segment->link);
	free(segment);
	nd_link_wake(link);
}

static bool is_acknowledged(const struct nd_link *link, const struct nd_segment *segment)
{
	return segment != link->spool.spill.segment && segment != link->spool.load.segment &&
	       segment->read_to >= segment->size && segment->loaded == 0 &&
	       segment->last_sent_as <= link->connection.acknowledged;
}

static void remove_if_due(struct nd_link *link)
{
	struct nd_removal *removal = &link->spool.removal;
	struct nd_segment *segment, *oldest = NULL;

	cds_list_for_each_entry(segment, &link->spool.segments, link) {
		if (!segment->delivered && !is_acknowledged(link, segment)) {
			if (segment->read_to < segment->size && link->connection.transport)
				break; /* nor is any after it */
			continue;
		}
		if (!segment->delivered && segment->last_sent_as > 0) {
			link->delivered_bytes += segment->body_bytes;
			nd_link_note_delivery(link);
		}
		segment->delivered = segment->sealed = true;
		oldest = oldest ?: segment;
	}
	if (removal->segment || !oldest)
		return;
	removal->segment = oldest;
	removal->job = (struct nd_job){.work = remove_segment, .done.run = segment_removed};
	nd_disk_queue_run(link->disk_queue, &removal->job, link->loop);
}

void nd_link_replay(struct nd_link *link)
{
	remove_if_due(link);
	load_if_due(link);
}
