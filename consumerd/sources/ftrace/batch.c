/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/batch.h"

#include <limits.h>
#include <string.h>

#define TIME_EXTEND_SIZE 8
#define COUNT_SIZE sizeof(uint64_t)

static size_t room_in(const struct nd_batch *batch, const struct nd_page *page)
{
	return batch->page_size - sizeof(*page) - nd_page_length(page);
}

/* Sets its length, and its mark as far as there is room. Clears what lies beyond. */
static void seal(const struct nd_batch *batch, struct nd_page *page, size_t length, uint64_t lost)
{
	page->commit = length | (lost > 0 ? ND_PAGE_LOSS : 0);
	memset(page->records + length, 0, room_in(batch, page));
	if (lost > 0 && lost != UINT64_MAX && room_in(batch, page) >= COUNT_SIZE) {
		page->commit |= ND_PAGE_LOSS_COUNTED;
		memcpy(page->records + length, &lost, COUNT_SIZE);
	}
}

/* Appends its records to the batch's last page, if they fit. */
static bool join(struct nd_batch *batch, const struct nd_page *page)
{
	struct nd_page *last = nd_batch_page(batch, batch->count - 1);

	if (TIME_EXTEND_SIZE + nd_page_length(page) + COUNT_SIZE > room_in(batch, last))
		return false;

	const struct nd_page_survey before = nd_page_survey(last, batch->page_size, UINT_MAX);
	uint64_t lost = nd_page_loss(last, batch->page_size), delta = page->time - before.last;
	if (page->time < before.last || delta >> (32 + ND_DELTA_BITS))
		return false;

	const uint32_t extend[] = {(uint32_t)(delta << ND_TYPE_BITS) | ND_TYPE_TIME_EXTEND,
				   (uint32_t)(delta >> ND_DELTA_BITS)};
	uint8_t *end = mempcpy(last->records + before.length, extend, sizeof(extend));
	end = mempcpy(end, page->records, nd_page_length(page));
	seal(batch, last, (size_t)(end - last->records), lost);
	return true;
}

/* Leaves the first event on `page`, and moves the rest to `next`. */
static void split(const struct nd_batch *batch, struct nd_page *page, struct nd_page *next,
		  const struct nd_page_survey *first)
{
	size_t rest = nd_page_length(page) - first->length;

	next->time = first->last;
	memcpy(next->records, page->records + first->length, rest);
	seal(batch, next, rest, 0);
	page->commit = first->length;
}

static struct nd_page *keep(struct nd_batch *batch, const struct nd_page *page)
{
	struct nd_page *place = nd_batch_page(batch, batch->count++);

	return place == page ? place : memcpy(place, page, batch->page_size);
}

void nd_batch_owe(struct nd_batch *batch, uint64_t lost)
{
	if (__builtin_add_overflow(batch->owed, lost, &batch->owed))
		batch->owed = UINT64_MAX;
}

/* The unread pages are from `*next` to `*end`, which this may move up by one. */
static void keep_marked(struct nd_batch *batch, const struct nd_page *read, size_t *next,
			size_t *end)
{
	const struct nd_page_survey first = nd_page_survey(read, batch->page_size, 1);

	if (first.events == 0)
		return; /* readers would not show its mark */

	struct nd_page *page = keep(batch, read);
	if (batch->owed != UINT64_MAX && room_in(batch, page) < COUNT_SIZE &&
	    first.length < nd_page_length(page) && *end < batch->capacity) {
		memmove(nd_batch_page(batch, *next + 1), nd_batch_page(batch, *next),
			(*end - *next) * batch->page_size);
		++*next;
		++*end;
		split(batch, page, nd_batch_page(batch, batch->count++), &first);
	}
	seal(batch, page, nd_page_length(page), batch->owed);
	batch->owed = 0;
}

void nd_batch_absorb(struct nd_batch *batch, size_t count, const uint64_t *lost)
{
	for (size_t next = batch->count, end = next + count; next < end; lost++) {
		const struct nd_page *page = nd_batch_page(batch, next++);

		nd_batch_owe(batch, *lost);
		if (batch->owed > 0)
			keep_marked(batch, page, &next, &end);
		else if (batch->count == 0 || !join(batch, page))
			keep(batch, page);
	}
}
