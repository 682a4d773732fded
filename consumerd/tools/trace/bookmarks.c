/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/bookmarks.h"

#include "common/cleanup.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct nd_bookmark *nd_bookmark_open(nd_bookmarks *bookmarks, const char *trace, uint64_t channel,
				     uint32_t cpu)
{
	ND_CLEANUP(nd_freep) char *stream = NULL;

	if (!bookmarks)
		return NULL;

	const int length = asprintf(&stream, "%" PRIu32 " %" PRIu64 " %s", cpu, channel, trace);
	nd_allocated(length < 0 ? NULL : stream);
	for (ND_EACH(known, bookmarks))
		if (strcmp((*known)->stream, stream) == 0) {
			(*known)->passed = 0;
			return *known;
		}

	struct nd_bookmark *bookmark = nd_allocated(calloc(1, sizeof(*bookmark) + length + 1));
	stpcpy(bookmark->stream, stream);
	return *nd_list_add(bookmarks) = bookmark;
}

void nd_bookmark_set_offset(struct nd_bookmark *bookmark, int64_t clock_offset)
{
	if (!bookmark)
		return;

	const uint64_t shift = (uint64_t)clock_offset - (uint64_t)bookmark->clock_offset;
	bookmark->time += bookmark->time ? shift : 0;
	for (size_t i = 0; i < 2; i++)
		bookmark->gap_ends[i] += bookmark->gap_ends[i] ? shift : 0;
	bookmark->clock_offset = clock_offset;
}

void nd_bookmark_advance(struct nd_bookmark *bookmark, uint64_t time)
{
	if (!bookmark || time <= bookmark->time)
		return;
	bookmark->time = time;
	bookmark->printed = bookmark->passed = 0;
}

bool nd_event_is_new(const struct nd_event *event)
{
	struct nd_bookmark *bookmark = event->bookmark;

	if (!bookmark)
		return true;
	if (event->kind != ND_EVENT_RECORDED) {
		uint64_t *last = &bookmark->gap_ends[event->kind == ND_EVENT_LOST_PACKETS];
		const bool is_new = event->end > *last && event->end >= bookmark->time;

		*last = is_new ? event->end : *last;
		return is_new;
	}
	nd_bookmark_advance(bookmark, event->time);
	if (event->time < bookmark->time || bookmark->passed++ < bookmark->printed)
		return false;
	bookmark->printed++;
	return true;
}

void nd_bookmarks_deinit(nd_bookmarks *bookmarks)
{
	for (ND_EACH(bookmark, bookmarks))
		free(*bookmark);
	free((void *)bookmarks->items);
}
