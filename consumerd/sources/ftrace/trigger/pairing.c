/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/trigger/pairing.h"

#include "common/cleanup.h"
#include "common/list.h"

#include <search.h>
#include <string.h>
#include <sys/param.h>

enum {
	MAX_OPEN = 1024 * 1024,
	FIRST_CAPACITY = 1024,
};

static int by_key(const void *first, const void *second)
{
	const struct nd_pairing_event *a = first, *b = second;

	return ND_COMPARE(a->key, b->key);
}

static int by_time(const void *first, const void *second)
{
	const struct nd_pairing_event *a = first, *b = second;

	return ND_COMPARE(a->time, b->time) ?: (int)a->kind - (int)b->kind;
}

static void forget_open_pairs(struct nd_pairer *pairer)
{
	tdestroy(ND_TAKE(pairer->open), free);
	pairer->open_count = 0;
	pairer->has_missed = true;
}

void nd_pairer_add(struct nd_pairer *pairer, struct nd_pairing_event event)
{
	if (event.kind == ND_PAIRING_GAP)
		pairer->gap_end = MAX(pairer->gap_end, event.time);
	/* This `from` arrived late, so its `to` may have been processed already. */
	if (event.kind == ND_PAIRING_FROM && event.time < pairer->done_until)
		event.kind = ND_PAIRING_CANCEL;
	if (pairer->waiting_count == pairer->capacity) {
		size_t capacity = 2 * pairer->capacity ?: FIRST_CAPACITY;
		struct nd_pairing_event *waiting =
			reallocarray(pairer->waiting, capacity, sizeof(event));

		if (!waiting) {
			pairer->waiting_count = 0;
			forget_open_pairs(pairer);
			return;
		}
		pairer->waiting = waiting;
		pairer->capacity = capacity;
	}
	pairer->waiting[pairer->waiting_count++] = event;
}

static void begin_pair(struct nd_pairer *pairer, const struct nd_pairing_event *from)
{
	if (pairer->open_count == MAX_OPEN)
		forget_open_pairs(pairer);

	struct nd_pairing_event *copy = malloc(sizeof(*copy));
	if (copy)
		*copy = *from;
	if (copy && tsearch(copy, &pairer->open, by_key)) {
		pairer->open_count++;
		return;
	}
	free(copy);
	pairer->has_missed = true;
}

static void take(struct nd_pairer *pairer, const struct nd_pairing_event *event)
{
	struct nd_pairing_event **found = tfind(event, &pairer->open, by_key);

	if (found && (*found)->time > event->time)
		return; /* it arrived late, and belongs to an earlier pair */

	ND_CLEANUP(nd_freep) struct nd_pairing_event *from = found ? *found : NULL;
	if (from) {
		tdelete(from, &pairer->open, by_key);
		pairer->open_count--;
	}
	if (event->kind == ND_PAIRING_FROM)
		begin_pair(pairer, event);
	else if (event->kind == ND_PAIRING_TO && from &&
		 event->time > MAX(from->time + pairer->over, pairer->gap_end))
		pairer->found(pairer, &(struct nd_late_pair){event->time, event->time - from->time,
							     event->key, event->cpu});
}

void nd_pairer_advance(struct nd_pairer *pairer, uint64_t time)
{
	size_t done = 0;

	pairer->done_until = MAX(pairer->done_until, time);
	if (pairer->waiting_count == 0)
		return;
	qsort(pairer->waiting, pairer->waiting_count, sizeof(*pairer->waiting), by_time);
	for (; done < pairer->waiting_count && pairer->waiting[done].time <= time; done++)
		if (pairer->waiting[done].kind == ND_PAIRING_GAP)
			forget_open_pairs(pairer);
		else
			take(pairer, &pairer->waiting[done]);
	pairer->waiting_count -= done;
	memmove(pairer->waiting, pairer->waiting + done,
		pairer->waiting_count * sizeof(*pairer->waiting));
}

void nd_pairer_deinit(struct nd_pairer *pairer)
{
	tdestroy(pairer->open, free);
	free(pairer->waiting);
}
