/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/record/batch.h"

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

/* Leaves the surveyed events on `page`, and moves the rest to `next`. */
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

static void insert_page(struct nd_batch *batch, size_t index, size_t *end)
{
	memmove(nd_batch_page(batch, index + 1), nd_batch_page(batch, index),
		(*end - index) * batch->page_size);
	++*end;
}

/* trace-cmd shows a mark only if an event is the very first record. After a pause, a time comes
 * before it. Returns false if there is no event. */
static bool begin_with_event(const struct nd_batch *batch, struct nd_page *page)
{
	struct nd_ftrace_records records;
	struct nd_ftrace_record record;
	uint32_t header;

	nd_ftrace_records_init(&records, ND_THIS_MACHINE, (const uint8_t *)page, batch->page_size,
			       batch->page_size);
	if (nd_ftrace_records_next(&records, &record) <= 0)
		return false;
	memcpy(&header, records.start, sizeof(header));
	page->time = records.time - (header >> ND_TYPE_BITS);
	page->commit = (uint64_t)(records.end - records.start);
	memmove(page->records, records.start, page->commit);
	return true;
}

/* The unread pages are from `*next` to `*end`, which this may move up by one. */
static void keep_marked(struct nd_batch *batch, struct nd_page *read, size_t *next, size_t *end)
{
	if (!begin_with_event(batch, read))
		return;

	const struct nd_page_survey first = nd_page_survey(read, batch->page_size, 1);
	struct nd_page *page = keep(batch, read);
	if (batch->owed != UINT64_MAX && room_in(batch, page) < COUNT_SIZE &&
	    first.length < nd_page_length(page) && *end < batch->capacity) {
		insert_page(batch, (*next)++, end);
		split(batch, page, nd_batch_page(batch, batch->count++), &first);
	}
	seal(batch, page, nd_page_length(page), batch->owed);
	batch->owed = 0;
}

/* Splits the page in two if the gap is inside it. True if the gap is before it. */
static bool meet_gap(struct nd_batch *batch, size_t index, size_t *end)
{
	struct nd_page *page = nd_batch_page(batch, index);
	struct nd_page_survey before = {0},
			      survey = nd_page_survey(page, batch->page_size, UINT_MAX);

	if (survey.events == 0 || survey.last < batch->gap_time)
		return false;
	if (survey.first >= batch->gap_time || *end == batch->capacity)
		return true;
	while ((survey = nd_page_survey(page, batch->page_size, before.events + 1)).last <
	       batch->gap_time)
		before = survey;
	insert_page(batch, index + 1, end);
	split(batch, page, nd_batch_page(batch, index + 1), &before);
	seal(batch, page, before.length, 0);
	return false;
}

void nd_batch_absorb(struct nd_batch *batch, size_t count, const uint64_t *lost)
{
	bool is_second_half = false;

	for (size_t next = batch->count, end = next + count; next < end;) {
		const size_t end_before = end;

		nd_batch_owe(batch, is_second_half ? 0 : *lost++);
		if (batch->has_gap && meet_gap(batch, next, &end)) {
			batch->has_gap = false;
			nd_batch_owe(batch, UINT64_MAX);
		}
		is_second_half = end > end_before;

		struct nd_page *page = nd_batch_page(batch, next++);
		if (batch->owed > 0)
			keep_marked(batch, page, &next, &end);
		else if (batch->count == 0 || !join(batch, page))
			keep(batch, page);
	}
}
