/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/snapshot_job.h"

#include "common/log.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	DEPTH = 32
};

struct snapshot_reader {
	struct nd_stream stream;
	struct nd_stream *owner;
	struct nd_snapshot_job *job;
	struct nd_history_entry *next, *last; /* `next` is NULL once `last` is taken */
	uint64_t fired_at;		      /* the window must include this time */
	struct nd_window window;
	bool whole;
};

void nd_snapshot_job_init(struct nd_snapshot_job *job)
{
	*job = (struct nd_snapshot_job){.first = UINT64_MAX, .end = UINT64_MAX};
	sem_init(&job->reports, 0, 0);
}

static void lower_to(_Atomic uint64_t *bound, uint64_t value)
{
	for (uint64_t seen = *bound; value < seen;)
		if (atomic_compare_exchange_weak(bound, &seen, value))
			break;
}

static void raise_to(_Atomic uint64_t *bound, uint64_t value)
{
	for (uint64_t seen = *bound; value > seen;)
		if (atomic_compare_exchange_weak(bound, &seen, value))
			break;
}

void nd_snapshot_job_report(struct nd_snapshot_job *job, bool whole, struct nd_window window)
{
	if (!whole)
		job->incomplete = true;
	lower_to(&job->first, window.first);
	raise_to(&job->begin, window.begin);
	lower_to(&job->end, window.end);
	sem_post(&job->reports);
}

struct nd_window nd_snapshot_job_await(struct nd_snapshot_job *job, unsigned count)
{
	for (; count > 0; count--)
		TEMP_FAILURE_RETRY(sem_wait(&job->reports));
	sem_destroy(&job->reports);
	return (struct nd_window){job->first, job->begin, job->end};
}

static struct snapshot_reader *reader_of(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct snapshot_reader, stream);
}

static void narrow_window(struct snapshot_reader *reader, uint64_t begin, uint64_t end)
{
	if (begin >= reader->fired_at)
		reader->window.end = MIN(reader->window.end, begin);
	else
		reader->window.begin = MAX(reader->window.begin, end);
}

static void pass_on_notes(struct snapshot_reader *reader, struct cds_list_head *notes)
{
	struct nd_history_note *note;

	cds_list_for_each_entry(note, notes, link) {
		if (note->is_incident) {
			nd_stream_record_incident(&reader->stream, &note->incident);
		} else {
			nd_stream_record_loss(&reader->stream, &note->loss);
			narrow_window(reader, note->loss.begin, note->loss.end);
		}
	}
}

/* Notes after the last packet are attached to the next entry, if one has come since. */
static void end(struct snapshot_reader *reader)
{
	struct nd_history *history = &reader->owner->history;
	struct nd_history_entry *later = nd_history_next(history, reader->last);

	pass_on_notes(reader, later ? &later->notes : &history->notes);
	nd_stream_end(&reader->stream);
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct snapshot_reader *reader = reader_of(stream);
	struct nd_history *history = &reader->owner->history;
	struct nd_history_entry *entry = reader->next;

	if (!entry) {
		end(reader);
		return false;
	}
	pass_on_notes(reader, &entry->notes);
	packet->parked = nd_history_chain(history, entry);
	packet->lent = true;
	packet->size = entry->size;
	packet->facts = entry->facts;
	packet->origin = entry;
	reader->next = entry == reader->last ? NULL : nd_history_next(history, entry);
	return true;
}

/* The last stays pinned, as `end` starts from it. */
static void release(struct nd_stream *stream, struct nd_packet *packet)
{
	struct snapshot_reader *reader = reader_of(stream);
	struct nd_history *history = &reader->owner->history;

	if (packet->origin != reader->last)
		history->pinned = nd_history_next(history, packet->origin);
}

static void dropped(struct nd_stream *stream, const struct nd_packet *packet)
{
	narrow_window(reader_of(stream), packet->facts.begin, packet->facts.end);
}

static void sink_closed(struct nd_stream *stream, bool whole)
{
	reader_of(stream)->whole = whole;
}

static void finished(struct nd_stream *stream)
{
	struct snapshot_reader *reader = reader_of(stream);

	reader->owner->history.is_being_read = false;
	reader->owner->history.pinned = NULL;
	nd_stream_wake(reader->owner);
	nd_snapshot_job_report(reader->job, reader->whole, reader->window);
	nd_stream_deinit(stream);
	free(reader);
}

static void choose_packets(struct snapshot_reader *reader, const struct nd_history_request *request)
{
	struct nd_history *history = &reader->owner->history;
	struct nd_history_entry *first = nd_history_next(history, NULL);
	struct nd_window *window = &reader->window;

	*window = (struct nd_window){UINT64_MAX, history->forgotten_until, request->until};
	if (!first)
		return;
	reader->last = cds_list_entry(history->entries.prev, struct nd_history_entry, link);
	for (uint64_t bytes = history->bytes;
	     request->byte_limit > 0 && bytes > request->byte_limit && first != reader->last;
	     first = nd_history_next(history, first)) {
		bytes -= first->size;
		window->begin = MAX(window->begin, first->facts.end);
	}
	window->first = first->facts.begin;
	window->end = request->until ?: reader->last->facts.end;
	history->pinned = reader->next = first;
}

void nd_stream_write_history(struct nd_stream *stream, const struct nd_history_request *request)
{
	static const struct nd_source_ops source = {
		.take = take,
		.release = release,
		.dropped = dropped,
		.sink_closed = sink_closed,
		.finished = finished,
	};
	struct snapshot_reader *reader = calloc(1, sizeof(*reader));
	struct nd_error err;

	if (!reader || nd_stream_init(&reader->stream, &source, stream->home, DEPTH, &err) < 0) {
		nd_log_error("a stream is missing from a snapshot: out of memory");
		free(reader);
		request->sink->ops->abandon(request->sink);
		nd_snapshot_job_report(request->job, false, (struct nd_window){UINT64_MAX, 0, 0});
		return;
	}
	reader->owner = stream;
	reader->job = request->job;
	reader->fired_at = stream->history.node->protected_at;
	nd_history_move_inherited(&stream->history, UINT64_MAX);
	choose_packets(reader, request);
	stream->history.is_being_read = true;
	nd_stream_start(&reader->stream, request->sink);
	nd_stream_request_flush(&reader->stream);
	nd_stream_set_deadline(&reader->stream);
}
