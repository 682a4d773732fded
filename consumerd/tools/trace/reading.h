/* SPDX-License-Identifier: GPL-2.0-only */
/* The state that all the inputs of one run share. A fault in one input never stops the others: it
 * is recorded here, and logged after the events. */
#pragma once

#include "consumerd/tools/trace/bookmarks.h"
#include "consumerd/tools/trace/clocks.h"
#include "consumerd/tools/trace/ftrace/repeats.h"
#include "consumerd/tools/trace/merge.h"
#include "consumerd/tools/trace/selection.h"

struct nd_reading {
	const struct nd_selection *selection;
	struct nd_merge merge;
	nd_names hosts, channels; /* of all files, selected or not */
	nd_names faults;	  /* not yet logged */
	nd_names notes;		  /* not yet logged: missing events that are no read error */
	bool met_dangling_link, met_forbidden_link;
	nd_names chunks;   /* ftrace's folders whose ending has been noted */
	size_t recordings; /* of ftrace */
	struct nd_repeats repeats;
	bool has_nanoseconds, has_ticks;   /* among the selected streams */
	nd_names met_patterns, met_fields; /* of the selection's: those that an event has had */
	bool has_met_all;
	nd_bookmarks *bookmarks; /* NULL unless folders are followed */
	bool has_traces, has_writer;
	bool may_copy;	 /* parts of an LTTng trace */
	uint64_t copied; /* bytes, in order to seek */
	unsigned waits;	 /* for writers, so far */
	bool incomplete;
	uint64_t late_events, missed_events; /* of a followed service */
	int news; /* becomes readable when a live input may have more; -1 if none does */
};

/* A step of the merge, within the selection's time. The caller applies its `where`. */
enum nd_step nd_reading_step(struct nd_reading *reading, const struct nd_event **event);

/* Where a stream's events are wanted from. */
uint64_t nd_reading_begin_of(const struct nd_reading *reading, const struct nd_bookmark *bookmark);

/* Makes it a new reading of the same selection. Its faults stay, if it had found a trace. */
void nd_reading_reset(struct nd_reading *reading);

/* Warns of each channel, pattern and field in the selection that matched nothing. */
void nd_reading_log_misses(const struct nd_reading *reading);

void nd_reading_add_fault(struct nd_reading *reading, const char *path, const struct nd_error *err);
void nd_reading_add_note(struct nd_reading *reading, const char *format, ...) ND_PRINTF(2, 3);

/* Logs the notes and the faults, then how to fix any broken links. */
void nd_reading_log_faults(struct nd_reading *reading);

void nd_reading_deinit(struct nd_reading *reading);

/* inputs.c: from the paths and URLs that a user names to cursors. */

bool nd_input_is_url(const char *input);

/* Adds the selected streams of all the traces in or under `inputs` to the reading's merge. */
void nd_inputs_open(struct nd_reading *reading, char *const *inputs, size_t count);

/* The time of their first event or gap, whatever is selected; 0 if there is none. It leaves out
 * URLs, and logs nothing. */
uint64_t nd_inputs_first_time(char *const *inputs, size_t count);

/* endings.c: warns of missing events that no gap in the trace shows: those after a crash, those
 * still being written, and those from times when another program had switched ftrace off. */

/* Adds notes about the selected streams. `scale` turns the folder's times into the printed ones.
 * `stored_until` stands in if no stream has a time; it may be 0. Returns whether the folder is
 * being written. */
bool nd_note_ending(struct nd_reading *reading, const char *folder,
		    const struct nd_timescale *scale, uint64_t stored_until);
