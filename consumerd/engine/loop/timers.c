/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/loop/timers.h"

#include "common/clock.h"

#include <stddef.h>

/* Joins two heaps, either of which may be empty. */
static struct nd_timer *meld(struct nd_timer *a, struct nd_timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct nd_timer *parent = b->due < a->due ? b : a;
	struct nd_timer *child = parent == a ? b : a;

	child->previous = parent;
	child->next = parent->child;
	if (child->next)
		child->next->previous = child;
	parent->child = child;
	return parent;
}

static struct nd_timer *pop(struct nd_timer **list)
{
	struct nd_timer *first = *list;

	if (first) {
		*list = first->next;
		first->next = first->previous = NULL;
	}
	return first;
}

/* In pairs first, which is what keeps the heap shallow. */
static struct nd_timer *meld_all(struct nd_timer *siblings)
{
	struct nd_timer *pairs = NULL, *heap = NULL;

	while (siblings) {
		struct nd_timer *first = pop(&siblings);
		struct nd_timer *pair = meld(first, pop(&siblings));

		pair->next = pairs;
		pairs = pair;
	}
	while (pairs)
		heap = meld(heap, pop(&pairs));
	return heap;
}

void nd_timers_cancel(struct nd_timers *timers, struct nd_timer *timer)
{
	if (!timer->set)
		return;

	if (timer == timers->earliest)
		timers->earliest = NULL;
	else if (timer->previous->child == timer)
		timer->previous->child = timer->next;
	else
		timer->previous->next = timer->next;
	if (timer->next)
		timer->next->previous = timer->previous;

	timers->earliest = meld(timers->earliest, meld_all(timer->child));
	timer->child = timer->next = timer->previous = NULL;
	timer->set = false;
}

void nd_timers_set(struct nd_timers *timers, struct nd_timer *timer, uint64_t due)
{
	nd_timers_cancel(timers, timer);
	timer->due = due;
	timer->set = true;
	timers->earliest = meld(timers->earliest, timer);
}

uint64_t nd_timers_next(const struct nd_timers *timers)
{
	return timers->earliest ? timers->earliest->due : ND_NEVER;
}

void nd_timers_expire(struct nd_timers *timers, uint64_t now)
{
	while (timers->earliest && timers->earliest->due <= now) {
		struct nd_timer *timer = timers->earliest;

		nd_timers_cancel(timers, timer);
		timer->expire(timer);
	}
}
