/* SPDX-License-Identifier: GPL-2.0-only */
/* The state that all the inputs of one run share. A fault in one input never stops the others: it
 * is recorded here, and logged after the events. */
#pragma once

#include "consumerd/tools/trace/ftrace/repeats.h"
#include "consumerd/tools/trace/merge.h"
#include "consumerd/tools/trace/selection.h"

struct nd_name_set {
	ND_LIST(char *) names;
};

struct nd_reading {
	const struct nd_selection *selection;
	struct nd_merge merge;
	struct nd_name_set hosts, channels; /* of all files, selected or not */
	ND_LIST(char *) faults;		    /* not yet logged */
	struct nd_name_set notes; /* not yet logged: missing events that are no read error */
	bool met_dangling_link, met_forbidden_link;
	struct nd_name_set chunks; /* ftrace's folders whose ending has been noted */
	size_t recordings;	   /* of ftrace */
	struct nd_repeats repeats;
	bool has_nanoseconds, has_ticks; /* among the selected streams */
	unsigned waits;			 /* for writers, so far */
	bool incomplete;
	uint64_t late_events, missed_events; /* of a followed service */
	int news; /* becomes readable when a live input may have more; -1 if none does */
};

/* Returns the set's own copy of the name. */
const char *nd_name_set_add(struct nd_name_set *set, const char *name);
const char *nd_name_set_find(const struct nd_name_set *set, const char *name);

void nd_reading_add_fault(struct nd_reading *reading, const char *path, const struct nd_error *err);
void nd_reading_add_note(struct nd_reading *reading, const char *format, ...) ND_PRINTF(2, 3);

/* Logs the notes and the faults, then how to fix any broken links. */
void nd_reading_log_faults(struct nd_reading *reading);

void nd_reading_deinit(struct nd_reading *reading);
