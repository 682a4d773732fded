/* SPDX-License-Identifier: GPL-2.0-only */
/* Opening and closing streams. Any of them can be closed at any time and opened again from its
 * checkpoint, which is how a collector keeps within its descriptors. */
#include "consumerd/net/collector/rx_stream.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/net/collector/metadata_copy.h"
#include "consumerd/sinks/file/file_chunk.h"

#include <assert.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Delays before opening again, while an earlier connection still has the stream, or a chunk of its
 * session is ending. The pauses double, and together outlast a half-open connection. */
#define FIRST_PAUSE (10 * ND_MILLISECOND)
#define LAST_PAUSE (8 * ND_SECOND)

enum {
	DEPTH = 32,
};

static int compare_keys(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct nd_stream_key));
}

static void free_stream(struct nd_rx_stream *stream)
{
	struct nd_rx_connection *connection = stream->connection;

	tdelete(stream, &connection->streams_by_key, compare_keys);
	cds_list_del(&stream->link);
	connection->stream_count--;
	connection->share->streams--;
	connection->collector->open_streams--;
	nd_rx_connection_wake(connection);
	free(stream->label);
	free(stream);
}

void nd_rx_stream_refuse(struct nd_rx_stream *stream, const struct nd_error *why)
{
	struct nd_error err = *why;

	nd_wrap(&err, "cannot store %s", stream->label);
	nd_rx_connection_refuse(stream->connection, &err);
}

static struct nd_store_stream place_of(const struct nd_rx_stream *stream)
{
	return (struct nd_store_stream){&stream->connection->collector->store,
					stream->connection->hello.name, stream->session,
					&stream->record};
}

/* Writing to a file that has been removed succeeds, so nothing else would tell. */
static int confirm(struct nd_durability *durability, const char *name, int data,
		   struct nd_error *err)
{
	const struct nd_store_stream place =
		place_of(ND_CONTAINER_OF(durability, struct nd_rx_stream, durability));
	struct stat opened, named;

	if (fstat(durability->fd, &opened) == 0 && opened.st_nlink == 0)
		return nd_reject(err, -ENOENT, "its checkpoint has been removed");
	if (data >= 0) {
		int r = fstatat(place.store->output, nd_store_path(&place, name).text, &named, 0);

		if ((r < 0 && errno != ENOENT) || fstat(data, &opened) < 0)
			return nd_fail(err, -errno, "examining it");
		if (r < 0 || opened.st_dev != named.st_dev || opened.st_ino != named.st_ino)
			return nd_reject(err, -ENOENT, "it has been removed or replaced");
	}
	return nd_metadata_copy_sync(&place, &durability->checkpoint, err);
}

static int make_sink(struct nd_rx_stream *stream, int directory, struct nd_error *err)
{
	const struct nd_record_fields *fields = &stream->record.fields;
	const struct nd_rx_connection *connection = stream->connection;
	const struct nd_route_text route = nd_store_route(connection->hello.name, &stream->key);
	const struct nd_chunk_request chunk = {
		.directory = directory, .uid = geteuid(), .gid = getegid(), .identity = route.text};
	const struct nd_sink_request sink = {
		.directory = stream->record.names.directory,
		.name = stream->record.names.stream,
		.drain = connection->drain,
		.content = fields->content,
		.cpu = connection->node->cpu,
		.region = fields->cpu,
		.disk_shift = stream->disk_shift,
		.file_size_limit = fields->file_size_limit,
		.file_count_limit = fields->file_count_limit,
		.shm_root = "",
	};
	const struct nd_journal_heading heading = {fields->cpu,		 true,
						   fields->node,	 fields->packet_size,
						   fields->packet_count, fields->reserve_size};

	if (nd_file_chunk_new(connection->collector->engine, &chunk, &stream->trace_chunk, err) <
		    0 ||
	    stream->trace_chunk->ops->make_sink(stream->trace_chunk, &sink, &stream->sink, err) < 0)
		return err->code;

	const struct nd_store_stream place = place_of(stream);
	if (nd_metadata_copy_resume(&place, stream->durability.fd, err) < 0)
		return err->code;
	return nd_file_sink_resume(stream->sink, &stream->durability, &heading, err);
}

static void open_files(struct nd_job *job)
{
	struct nd_rx_stream *stream = ND_CONTAINER_OF(job, struct nd_rx_stream, opening);
	const struct nd_rx_connection *connection = stream->connection;
	int directory = nd_store_open_stream(&connection->collector->store, connection->hello.name,
					     &stream->record, &stream->durability.fd,
					     stream->session, &stream->error);

	stream->error.code =
		directory < 0 ? directory : make_sink(stream, directory, &stream->error);
}

static void chunk_finished(struct nd_task *task)
{
	nd_rx_stream_part_closed(ND_CONTAINER_OF(task, struct nd_rx_stream, chunk_finished));
}

static void start_stream(struct nd_rx_stream *stream)
{
	stream->error.code =
		nd_stream_init(&stream->base, &nd_rx_stream_source,
			       nd_drain_home(stream->connection->drain), DEPTH, &stream->error);
	if (stream->error.code < 0)
		return;
	nd_rx_stream_enter(stream, ND_RX_STREAMING);
	stream->next_number = stream->durability.durable_records;
	stream->open_sink = ND_TAKE(stream->sink);
	stream->ending = ND_RX_STREAM_CUT;
	stream->lacks_beginning = stream->record.fields.content == ND_CONTENT_METADATA &&
				  stream->durability.checkpoint.stored == 0;
	if (stream->durability.lost_journal)
		nd_rx_stream_restore_losses(stream);
	nd_stream_start(&stream->base, stream->open_sink);
}

static void files_opened(struct nd_task *task)
{
	struct nd_rx_stream *stream = ND_CONTAINER_OF(task, struct nd_rx_stream, opening.done);
	struct nd_rx_connection *connection = stream->connection;

	if (stream->error.code == -EWOULDBLOCK && !connection->closing &&
	    stream->pause < LAST_PAUSE) {
		nd_rx_stream_enter(stream, ND_RX_BUSY);
		return;
	}
	if (stream->error.code == -EWOULDBLOCK)
		nd_reject(&stream->error, -EBUSY, "another connection has it");
	stream->pause = 0;
	stream->parts_open = 1;
	if (stream->error.code == 0)
		start_stream(stream);
	if (stream->error.code < 0)
		nd_rx_stream_enter(stream, ND_RX_CLOSING);
	if (stream->error.code == -EALREADY) {
		cds_list_splice(&stream->waiting, &stream->undurable);
		CDS_INIT_LIST_HEAD(&stream->waiting);
		nd_rx_stream_acknowledge(stream, UINT64_MAX);
	} else if (stream->error.code < 0) {
		nd_rx_stream_refuse(stream, &stream->error);
	}
	if (stream->sink)
		stream->sink->ops->abandon(stream->sink);
	if (stream->trace_chunk)
		stream->trace_chunk->ops->close(stream->trace_chunk,
						(struct nd_chunk_end){ND_CHUNK_STAYS},
						connection->loop, &stream->chunk_finished);
	else
		nd_rx_stream_part_closed(stream);
}

static void begin_opening(struct nd_rx_stream *stream)
{
	stream->trace_chunk = NULL;
	stream->sink = NULL;
	stream->durability = (struct nd_durability){
		.fd = -1, .has_past = stream->record.fields.packets > 0, .confirm = confirm};
	stream->opening = (struct nd_job){.work = open_files, .done.run = files_opened};
	nd_disk_queue_run(stream->connection->node->disk_queue, &stream->opening,
			  stream->connection->loop);
}

void nd_rx_stream_enter(struct nd_rx_stream *stream, enum nd_rx_stream_state state)
{
	static const unsigned may_follow[] = {
		[ND_RX_OPENING] = 1 << ND_RX_BUSY | 1 << ND_RX_CLOSING,
		[ND_RX_BUSY] = 1 << ND_RX_OPENING,
		[ND_RX_STREAMING] = 1 << ND_RX_OPENING,
		[ND_RX_CLOSING] = 1 << ND_RX_OPENING | 1 << ND_RX_STREAMING,
	};

	assert(may_follow[state] & 1U << stream->state);
	stream->state = state;
	nd_rx_batch_release(stream);
	if (state == ND_RX_OPENING) {
		begin_opening(stream);
	} else if (state == ND_RX_BUSY) {
		stream->pause = MAX(2 * stream->pause, FIRST_PAUSE);
		nd_loop_set_timer(stream->connection->loop, &stream->retry, stream->pause);
	} else if (state == ND_RX_STREAMING) {
		stream->parts_open++;
	}
}

static void retry(struct nd_timer *timer)
{
	nd_rx_stream_enter(ND_CONTAINER_OF(timer, struct nd_rx_stream, retry), ND_RX_OPENING);
}

void nd_rx_stream_part_closed(struct nd_rx_stream *stream)
{
	if (--stream->parts_open > 0)
		return;
	nd_closep(&stream->durability.fd);
	stream->leaving = false;
	/* After a failure, its next records would follow a gap that the sender can still fill. */
	if (stream->connection->closing || stream->connection->refusal.code ||
	    cds_list_empty(&stream->waiting))
		free_stream(stream);
	else
		nd_rx_stream_enter(stream, ND_RX_OPENING);
}

static struct nd_rx_stream *new_stream(struct nd_rx_connection *connection,
				       const struct nd_record *record, const uint8_t *head,
				       struct nd_error *err)
{
	const struct nd_record_names *names = &record->names;
	ND_CLEANUP(nd_freep)
	struct nd_rx_stream *stream = malloc(sizeof(*stream) + record->fields.start.head_size);
	ND_CLEANUP(nd_freep) char *label = NULL;

	if (!stream)
		return NULL;
	*stream = (struct nd_rx_stream){
		.key = record->fields.key,
		.connection = connection,
		.waiting = CDS_LIST_HEAD_INIT(stream->waiting),
		.undurable = CDS_LIST_HEAD_INIT(stream->undurable),
		.disk_shift = connection->node->next_disk++,
		.retry.expire = retry,
		.chunk_finished.run = chunk_finished,
	};
	nd_rx_batch_init(stream);
	memcpy(stream->head, head, record->fields.start.head_size);
	if (asprintf(&label, "%s, %s, %s/%s", connection->hello.name, names->session,
		     *names->directory ? names->directory : nd_domain_names[stream->key.domain],
		     names->stream) < 0)
		label = NULL;
	if (!label || nd_record_decode(stream->head, &stream->record, err) < 0 ||
	    !tsearch(stream, &connection->streams_by_key, compare_keys))
		return NULL;
	stream->label = ND_TAKE(label);
	cds_list_add_tail(&stream->link, &connection->streams);
	connection->stream_count++;
	connection->share->streams++;
	connection->collector->open_streams++;
	begin_opening(stream);
	return ND_TAKE(stream);
}

static void request_close(struct nd_rx_stream *stream)
{
	stream->leaving = true;
	nd_rx_batch_release(stream);
	if (stream->state == ND_RX_STREAMING)
		nd_stream_wake(&stream->base);
	else if (stream->state == ND_RX_BUSY && stream->connection->closing)
		nd_loop_set_timer(stream->connection->loop, &stream->retry, 0);
}

static bool make_room(struct nd_rx_connection *connection)
{
	if (connection->stream_count == 0 || nd_host_share_allows_stream(connection))
		return true;
	request_close(cds_list_first_entry(&connection->streams, struct nd_rx_stream, link));
	return false;
}

static void note_use(struct nd_rx_stream *stream)
{
	stream->used_at = nd_loop_now(stream->connection->loop);
	cds_list_del(&stream->link);
	cds_list_add_tail(&stream->link, &stream->connection->streams);
}

int nd_rx_stream_deliver(struct nd_rx_connection *connection, const struct nd_record *record,
			 const uint8_t *head, struct nd_rx_record *rx, struct nd_error *err)
{
	struct nd_rx_stream **found =
		tfind(&record->fields.key, &connection->streams_by_key, compare_keys);

	if (!found && !make_room(connection))
		return 0;

	struct nd_rx_stream *stream = found ? *found : new_stream(connection, record, head, err);
	if (!stream)
		return nd_fail(err, -ENOMEM, "opening a stream");
	note_use(stream);
	stream->awaits_part = rx->after > 0;
	nd_rx_batch_add(stream, rx);
	return 1;
}

bool nd_rx_streams_leave_chunk(struct nd_rx_connection *connection, const struct nd_stream_key *key)
{
	struct nd_rx_stream *stream;
	bool has_none = true;

	cds_list_for_each_entry(stream, &connection->streams, link) {
		if (memcmp(&stream->key, key, offsetof(struct nd_stream_key, stream)) != 0)
			continue;
		if (!stream->leaving)
			request_close(stream);
		has_none = false;
	}
	return has_none;
}

void nd_rx_streams_close(struct nd_rx_connection *connection)
{
	struct nd_rx_stream *stream;

	cds_list_for_each_entry(stream, &connection->streams, link)
		request_close(stream);
}

/* A closed stream reads as cut, so an idle one stays open while descriptors are plentiful. It must
 * not hold on to the disk space of a file that has been removed. */
void nd_rx_streams_review(struct nd_rx_connection *connection, uint64_t idle_since)
{
	const struct nd_collector *collector = connection->collector;
	struct nd_rx_stream *stream, *next;

	cds_list_for_each_entry_safe(stream, next, &connection->streams, link) {
		if (stream->used_at >= idle_since)
			return;
		if (collector->open_streams > collector->max_open_streams / 2) {
			request_close(stream);
		} else if (stream->state == ND_RX_STREAMING && !stream->leaving) {
			note_use(stream);
			stream->durability.wants_check = true;
			nd_stream_cancel_flush(&stream->base);
			nd_stream_request_flush(&stream->base);
		}
	}
}
