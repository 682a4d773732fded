/* SPDX-License-Identifier: GPL-2.0-only */
/* Opening and closing inflows. Any of them can be closed at any time and opened again from its
 * checkpoint, which is how a collector keeps within its descriptors. */
#include "consumerd/net/collector/rx_stream.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/net/collector/metadata_copy.h"
#include "consumerd/sinks/file/file_chunk.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* While an earlier connection still has the stream, or a chunk of its session is ending. The pauses
 * double, and together outlast a half-open connection. */
#define FIRST_PAUSE (10 * ND_MILLISECOND)
#define LAST_PAUSE (8 * ND_SECOND)

enum {
	DEPTH = 32,
};

static int compare_keys(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct nd_stream_key));
}

static void free_inflow(struct nd_inflow *inflow)
{
	struct nd_caller *caller = inflow->caller;

	tdelete(inflow, &caller->inflows_by_key, compare_keys);
	cds_list_del(&inflow->link);
	caller->inflow_count--;
	caller->share->streams--;
	caller->collector->open_streams--;
	nd_caller_wake(caller);
	free(inflow->label);
	free(inflow);
}

void nd_inflow_refuse(struct nd_inflow *inflow, const struct nd_error *why)
{
	struct nd_error err = *why;

	nd_wrap(&err, "cannot store %s", inflow->label);
	nd_caller_refuse(inflow->caller, &err);
}

static struct nd_shelf_stream place_of(const struct nd_inflow *inflow)
{
	return (struct nd_shelf_stream){&inflow->caller->collector->shelf,
					inflow->caller->hello.name, inflow->session,
					&inflow->record};
}

/* Writing to a file that has been removed succeeds, so nothing else would tell. */
static int confirm(struct nd_durability *durability, const char *name, int data,
		   struct nd_error *err)
{
	const struct nd_shelf_stream place =
		place_of(ND_CONTAINER_OF(durability, struct nd_inflow, durability));
	struct stat opened, named;

	if (fstat(durability->fd, &opened) == 0 && opened.st_nlink == 0)
		return nd_reject(err, -ENOENT, "its checkpoint has been removed");
	if (data >= 0) {
		int r = fstatat(place.shelf->output, nd_shelf_path(&place, name).text, &named, 0);

		if ((r < 0 && errno != ENOENT) || fstat(data, &opened) < 0)
			return nd_fail(err, -errno, "examining it");
		if (r < 0 || opened.st_dev != named.st_dev || opened.st_ino != named.st_ino)
			return nd_reject(err, -ENOENT, "it has been removed or replaced");
	}
	return nd_metadata_copy_sync(&place, &durability->checkpoint, err);
}

static int make_sink(struct nd_inflow *inflow, int directory, struct nd_error *err)
{
	const struct nd_record_fields *fields = &inflow->record.fields;
	const struct nd_caller *caller = inflow->caller;
	const struct nd_route_text route = nd_shelf_route(caller->hello.name, &inflow->key);
	const struct nd_folder_request folder = {
		.directory = directory, .uid = geteuid(), .gid = getegid(), .identity = route.text};
	const struct nd_sink_request sink = {
		.directory = inflow->record.names.directory,
		.name = inflow->record.names.stream,
		.drain = caller->drain,
		.content = fields->content,
		.cpu = caller->node->cpu,
		.region = fields->cpu,
		.disk_shift = inflow->disk_shift,
		.file_size_limit = fields->file_size_limit,
		.file_count_limit = fields->file_count_limit,
		.shm_root = "",
	};
	const struct nd_journal_heading heading = {fields->cpu, fields->node, fields->packet_size,
						   fields->packet_count, fields->reserve_size};

	if (nd_file_folder_new(caller->collector->engine, &folder, &inflow->folder, err) < 0 ||
	    inflow->folder->ops->make_sink(inflow->folder, &sink, &inflow->sink, err) < 0)
		return err->code;

	const struct nd_shelf_stream place = place_of(inflow);
	if (nd_metadata_copy_resume(&place, inflow->durability.fd, err) < 0)
		return err->code;
	return nd_file_sink_resume(inflow->sink, &inflow->durability, &heading, err);
}

static void open_files(struct nd_job *job)
{
	struct nd_inflow *inflow = ND_CONTAINER_OF(job, struct nd_inflow, opening);
	const struct nd_caller *caller = inflow->caller;
	int directory =
		nd_shelf_open_stream(&caller->collector->shelf, caller->hello.name, &inflow->record,
				     &inflow->durability.fd, inflow->session, &inflow->error);

	inflow->error.code =
		directory < 0 ? directory : make_sink(inflow, directory, &inflow->error);
}

static void folder_finished(struct nd_task *task)
{
	nd_inflow_part_closed(ND_CONTAINER_OF(task, struct nd_inflow, folder_finished));
}

static void start_stream(struct nd_inflow *inflow)
{
	inflow->error.code =
		nd_stream_init(&inflow->stream, &nd_inflow_source,
			       nd_drain_home(inflow->caller->drain), DEPTH, &inflow->error);
	if (inflow->error.code < 0)
		return;
	inflow->streaming = true;
	inflow->parts_open++;
	inflow->next_number = inflow->durability.durable_records;
	inflow->open_sink = ND_TAKE(inflow->sink);
	inflow->ending = ND_INFLOW_CUT;
	inflow->lacks_beginning = inflow->record.fields.content == ND_CONTENT_METADATA &&
				  inflow->durability.checkpoint.stored == 0;
	if (inflow->durability.lost_journal)
		nd_inflow_retell_losses(inflow);
	nd_stream_start(&inflow->stream, inflow->open_sink);
}

static void files_opened(struct nd_task *task)
{
	struct nd_inflow *inflow = ND_CONTAINER_OF(task, struct nd_inflow, opening.done);
	struct nd_caller *caller = inflow->caller;

	if (inflow->error.code == -EWOULDBLOCK && !caller->closing && inflow->pause < LAST_PAUSE) {
		inflow->pause = MAX(2 * inflow->pause, FIRST_PAUSE);
		nd_loop_set_timer(caller->loop, &inflow->retry, inflow->pause);
		return;
	}
	if (inflow->error.code == -EWOULDBLOCK)
		nd_reject(&inflow->error, -EBUSY, "another connection has it");
	inflow->pause = 0;
	inflow->parts_open = 1;
	if (inflow->error.code == 0)
		start_stream(inflow);
	if (inflow->error.code == -EALREADY) {
		cds_list_splice(&inflow->waiting, &inflow->undurable);
		CDS_INIT_LIST_HEAD(&inflow->waiting);
		nd_inflow_acknowledge(inflow, UINT64_MAX);
	} else if (inflow->error.code < 0) {
		nd_inflow_refuse(inflow, &inflow->error);
	}
	if (inflow->sink)
		inflow->sink->ops->abandon(inflow->sink);
	if (inflow->folder)
		inflow->folder->ops->close(inflow->folder, (struct nd_folder_end){ND_FATE_STAYS},
					   caller->loop, &inflow->folder_finished);
	else
		nd_inflow_part_closed(inflow);
}

static void open_inflow(struct nd_inflow *inflow)
{
	inflow->folder = NULL;
	inflow->sink = NULL;
	inflow->durability = (struct nd_durability){
		.fd = -1, .has_past = inflow->record.fields.number > 0, .confirm = confirm};
	inflow->opening = (struct nd_job){.work = open_files, .done.run = files_opened};
	nd_lane_run(inflow->caller->node->lane, &inflow->opening, inflow->caller->loop);
}

static void retry(struct nd_timer *timer)
{
	open_inflow(ND_CONTAINER_OF(timer, struct nd_inflow, retry));
}

void nd_inflow_part_closed(struct nd_inflow *inflow)
{
	if (--inflow->parts_open > 0)
		return;
	nd_closep(&inflow->durability.fd);
	inflow->leaving = false;
	if (inflow->caller->closing || cds_list_empty(&inflow->waiting))
		free_inflow(inflow);
	else
		open_inflow(inflow);
}

static struct nd_inflow *new_inflow(struct nd_caller *caller, const struct nd_record *record,
				    const uint8_t *head, struct nd_error *err)
{
	const struct nd_record_names *names = &record->names;
	ND_CLEANUP(nd_freep)
	struct nd_inflow *inflow = malloc(sizeof(*inflow) + record->fields.start.head_size);
	ND_CLEANUP(nd_freep) char *label = NULL;

	if (!inflow)
		return NULL;
	*inflow = (struct nd_inflow){
		.key = record->fields.key,
		.caller = caller,
		.waiting = CDS_LIST_HEAD_INIT(inflow->waiting),
		.undurable = CDS_LIST_HEAD_INIT(inflow->undurable),
		.disk_shift = caller->node->next_disk++,
		.retry.expire = retry,
		.folder_finished.run = folder_finished,
	};
	memcpy(inflow->head, head, record->fields.start.head_size);
	if (asprintf(&label, "%s, %s, %s/%s", caller->hello.name, names->session,
		     *names->directory ? names->directory : nd_domain_names[inflow->key.domain],
		     names->stream) < 0)
		label = NULL;
	if (!label || nd_record_decode(inflow->head, &inflow->record, err) < 0 ||
	    !tsearch(inflow, &caller->inflows_by_key, compare_keys))
		return NULL;
	inflow->label = ND_TAKE(label);
	cds_list_add_tail(&inflow->link, &caller->inflows);
	caller->inflow_count++;
	caller->share->streams++;
	caller->collector->open_streams++;
	open_inflow(inflow);
	return ND_TAKE(inflow);
}

static void dismiss(struct nd_inflow *inflow)
{
	inflow->leaving = true;
	if (inflow->streaming)
		nd_stream_wake(&inflow->stream);
	else if (inflow->retry.set && inflow->caller->closing)
		nd_loop_set_timer(inflow->caller->loop, &inflow->retry, 0);
}

static bool make_way(struct nd_caller *caller)
{
	if (caller->inflow_count == 0 || nd_share_allows_stream(caller))
		return true;
	dismiss(cds_list_first_entry(&caller->inflows, struct nd_inflow, link));
	return false;
}

static void note_use(struct nd_inflow *inflow)
{
	inflow->used_at = nd_loop_now(inflow->caller->loop);
	cds_list_del(&inflow->link);
	cds_list_add_tail(&inflow->link, &inflow->caller->inflows);
}

int nd_inflow_deliver(struct nd_caller *caller, const struct nd_record *record, const uint8_t *head,
		      struct nd_arrival *arrival, struct nd_error *err)
{
	struct nd_inflow **found =
		tfind(&record->fields.key, &caller->inflows_by_key, compare_keys);

	if (!found && !make_way(caller))
		return 0;

	struct nd_inflow *inflow = found ? *found : new_inflow(caller, record, head, err);
	if (!inflow)
		return nd_fail(err, -ENOMEM, "opening a stream");
	note_use(inflow);
	inflow->awaits_part = arrival->after > 0;
	cds_list_add_tail(&arrival->link, &inflow->waiting);
	if (inflow->streaming)
		nd_stream_wake(&inflow->stream);
	return 1;
}

bool nd_inflows_leave_chunk(struct nd_caller *caller, const struct nd_stream_key *key)
{
	struct nd_inflow *inflow;
	bool has_none = true;

	cds_list_for_each_entry(inflow, &caller->inflows, link) {
		if (memcmp(&inflow->key, key, offsetof(struct nd_stream_key, stream)) != 0)
			continue;
		if (!inflow->leaving)
			dismiss(inflow);
		has_none = false;
	}
	return has_none;
}

void nd_inflows_dismiss(struct nd_caller *caller)
{
	struct nd_inflow *inflow;

	cds_list_for_each_entry(inflow, &caller->inflows, link)
		dismiss(inflow);
}

/* A closed stream reads as cut, so an idle one stays open while descriptors are plentiful. It must
 * not hold on to the disk space of a file that has been removed. */
void nd_inflows_review(struct nd_caller *caller, uint64_t idle_since)
{
	const struct nd_collector *collector = caller->collector;
	struct nd_inflow *inflow, *next;

	cds_list_for_each_entry_safe(inflow, next, &caller->inflows, link) {
		if (inflow->used_at >= idle_since)
			return;
		if (collector->open_streams > collector->max_open_streams / 2) {
			dismiss(inflow);
		} else if (inflow->streaming && !inflow->leaving) {
			note_use(inflow);
			inflow->durability.wants_check = true;
			nd_stream_relax(&inflow->stream);
			nd_stream_hurry(&inflow->stream);
		}
	}
}
