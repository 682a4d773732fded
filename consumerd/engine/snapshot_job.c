/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/snapshot_job.h"

#include "common/log.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	DEPTH = 32
};

struct replay {
	struct nd_stream stream;
	struct nd_stream *owner;
	struct nd_recall *recall;
	struct nd_history_entry *next, *last; /* `next` is NULL once `last` is taken */
	uint64_t moment;		      /* which the window is to lie around */
	struct nd_window window;
	bool whole;
};

void nd_recall_init(struct nd_recall *recall)
{
	*recall = (struct nd_recall){.first = UINT64_MAX, .end = UINT64_MAX};
	sem_init(&recall->reports, 0, 0);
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

void nd_recall_report(struct nd_recall *recall, bool whole, struct nd_window window)
{
	if (!whole)
		recall->incomplete = true;
	lower_to(&recall->first, window.first);
	raise_to(&recall->begin, window.begin);
	lower_to(&recall->end, window.end);
	sem_post(&recall->reports);
}

struct nd_window nd_recall_await(struct nd_recall *recall, unsigned count)
{
	for (; count > 0; count--)
		TEMP_FAILURE_RETRY(sem_wait(&recall->reports));
	sem_destroy(&recall->reports);
	return (struct nd_window){recall->first, recall->begin, recall->end};
}

static struct replay *replay_of(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct replay, stream);
}

static void narrow_window(struct replay *replay, uint64_t begin, uint64_t end)
{
	if (begin >= replay->moment)
		replay->window.end = MIN(replay->window.end, begin);
	else
		replay->window.begin = MAX(replay->window.begin, end);
}

static void pass_on_notes(struct replay *replay, struct cds_list_head *notes)
{
	struct nd_history_note *note;

	cds_list_for_each_entry(note, notes, link) {
		if (note->is_incident) {
			nd_stream_record_incident(&replay->stream, &note->incident);
		} else {
			nd_stream_record_loss(&replay->stream, &note->loss);
			narrow_window(replay, note->loss.begin, note->loss.end);
		}
	}
}

/* What was noted after the last packet lies with the next, if one has come since. */
static void end(struct replay *replay)
{
	struct nd_history *history = &replay->owner->history;
	struct nd_history_entry *later = nd_history_next(history, replay->last);

	pass_on_notes(replay, later ? &later->notes : &history->notes);
	nd_stream_end(&replay->stream);
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct replay *replay = replay_of(stream);
	struct nd_history *history = &replay->owner->history;
	struct nd_history_entry *entry = replay->next;

	if (!entry) {
		end(replay);
		return false;
	}
	pass_on_notes(replay, &entry->notes);
	packet->parked = nd_history_chain(history, entry);
	packet->lent = true;
	packet->size = entry->size;
	packet->facts = entry->facts;
	packet->origin = entry;
	replay->next = entry == replay->last ? NULL : nd_history_next(history, entry);
	return true;
}

/* The last stays pinned, as `end` starts from it. */
static void release(struct nd_stream *stream, struct nd_packet *packet)
{
	struct replay *replay = replay_of(stream);
	struct nd_history *history = &replay->owner->history;

	if (packet->origin != replay->last)
		history->pinned = nd_history_next(history, packet->origin);
}

static void dropped(struct nd_stream *stream, const struct nd_packet *packet)
{
	narrow_window(replay_of(stream), packet->facts.begin, packet->facts.end);
}

static void sink_closed(struct nd_stream *stream, bool whole)
{
	replay_of(stream)->whole = whole;
}

static void finished(struct nd_stream *stream)
{
	struct replay *replay = replay_of(stream);

	replay->owner->history.is_recalled = false;
	replay->owner->history.pinned = NULL;
	nd_stream_wake(replay->owner);
	nd_recall_report(replay->recall, replay->whole, replay->window);
	nd_stream_deinit(stream);
	free(replay);
}

static void choose_packets(struct replay *replay, const struct nd_recall_order *order)
{
	struct nd_history *history = &replay->owner->history;
	struct nd_history_entry *first = nd_history_next(history, NULL);
	struct nd_window *window = &replay->window;

	*window = (struct nd_window){UINT64_MAX, history->forgotten_until, order->until};
	if (!first)
		return;
	replay->last = cds_list_entry(history->entries.prev, struct nd_history_entry, link);
	for (uint64_t bytes = history->bytes;
	     order->byte_limit > 0 && bytes > order->byte_limit && first != replay->last;
	     first = nd_history_next(history, first)) {
		bytes -= first->size;
		window->begin = MAX(window->begin, first->facts.end);
	}
	window->first = first->facts.begin;
	window->end = order->until ?: replay->last->facts.end;
	history->pinned = replay->next = first;
}

void nd_stream_recall(struct nd_stream *stream, const struct nd_recall_order *order)
{
	static const struct nd_source_ops source = {
		.take = take,
		.release = release,
		.dropped = dropped,
		.sink_closed = sink_closed,
		.finished = finished,
	};
	struct replay *replay = calloc(1, sizeof(*replay));
	struct nd_error err;

	if (!replay || nd_stream_init(&replay->stream, &source, stream->home, DEPTH, &err) < 0) {
		nd_log_error("a stream is missing from a snapshot: out of memory");
		free(replay);
		order->sink->ops->abandon(order->sink);
		nd_recall_report(order->recall, false, (struct nd_window){UINT64_MAX, 0, 0});
		return;
	}
	replay->owner = stream;
	replay->recall = order->recall;
	replay->moment = stream->history.node->protected_at;
	choose_packets(replay, order);
	stream->history.is_recalled = true;
	nd_stream_start(&replay->stream, order->sink);
	nd_stream_hurry(&replay->stream);
	nd_stream_set_deadline(&replay->stream);
}
