/* SPDX-License-Identifier: GPL-2.0-only */
/* The rows of a timeline: a host's threads, and for each CPU of a channel, one row for events that
 * belong to no thread and one for gaps. */
#pragma once

#include "common/list.h"
#include "consumerd/tools/cat/output.h"
#include "consumerd/tools/trace/event.h"

struct nd_open_span {
	uint64_t time, gaps; /* `gaps` as many as had been seen */
	char *stem;
	char *event_name, *name, *details; /* in JSON */
};

struct nd_track {
	uint64_t tid, pid; /* as viewers get them; `pid` is 0 until an event tells it */
	char *name;
	ND_LIST(struct nd_open_span) spans;
	uint64_t gap_end; /* of a row of gaps */
	uint32_t running; /* on a CPU, by its last switch */
};

struct nd_channel_rows {
	size_t host;
	char *name;
};

/* Starts as zeros. */
struct nd_tracks {
	nd_names hosts;
	ND_LIST(struct nd_channel_rows) channels;
	struct lh_table *by_tid;
};

/* From 0, in the order of their first events. */
size_t nd_tracks_host(struct nd_tracks *tracks, const char *host);

struct nd_track *nd_tracks_thread(struct nd_tracks *tracks, size_t host,
				  const struct nd_event_thread *thread);

/* The row of the event's CPU, or of that CPU's gaps. */
struct nd_track *nd_tracks_cpu(struct nd_tracks *tracks, size_t host, const struct nd_event *event);

struct nd_track *nd_tracks_find(const struct nd_tracks *tracks, uint64_t tid);

void nd_tracks_for_each(const struct nd_tracks *tracks, void (*visit)(struct nd_track *, void *),
			void *context);

/* Opens an entry with its "pid" and "tid". */
void nd_put_track(struct nd_cat_output *out, const struct nd_track *track);

/* The entries that name the rows, each followed by a comma. */
void nd_put_track_names(struct nd_cat_output *out, const struct nd_tracks *tracks);

/* No span may be open. */
void nd_tracks_deinit(struct nd_tracks *tracks);
