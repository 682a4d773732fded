/* SPDX-License-Identifier: GPL-2.0-only */
/* How far each stream has been printed, for a folder that is read again and again as it grows. */
#pragma once

#include "common/list.h"
#include "consumerd/tools/trace/event.h"

struct nd_bookmark {
	uint64_t time;		  /* of its last event */
	uint64_t printed, passed; /* events of that very time: ever, and in this reading */
	uint64_t gap_ends[2];	  /* of the last that lost events, and packets */
	int64_t clock_offset;	  /* that those times have */
	char stream[];
};

typedef ND_LIST(struct nd_bookmark *) nd_bookmarks;

/* That of a stream which is about to be read. NULL if `bookmarks` is. */
struct nd_bookmark *nd_bookmark_open(nd_bookmarks *bookmarks, const char *trace, uint64_t channel,
				     uint32_t cpu);

/* ftrace's times get their date only once an LTTng trace has appeared beside it. Accepts NULL. */
void nd_bookmark_set_offset(struct nd_bookmark *bookmark, int64_t clock_offset);

/* Its stream has no event before this time that is yet to be given. Accepts NULL. */
void nd_bookmark_advance(struct nd_bookmark *bookmark, uint64_t time);

/* Whether no earlier reading has given the event. True for one without a bookmark. */
bool nd_event_is_new(const struct nd_event *event);

void nd_bookmarks_deinit(nd_bookmarks *bookmarks);
