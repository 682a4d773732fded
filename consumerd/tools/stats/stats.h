/* SPDX-License-Identifier: GPL-2.0-only */
/* Events, or pairs of them, counted in groups. */
#pragma once

#include "consumerd/tools/cat/output.h"
#include "consumerd/tools/stats/distribution.h"
#include "consumerd/tools/trace/reading.h"

struct nd_pair_end {
	char *event;	   /* a pattern */
	const char *field; /* NULL for the thread */
};

struct nd_question {
	nd_words by;
	const char *sum;	     /* may be NULL */
	struct nd_pair_end from, to; /* without events, there are no pairs */
	bool json;
	size_t top; /* how many groups the text shows */
};

struct nd_group {
	uint64_t count;
	long double sum;		   /* of the field, or of the durations */
	struct nd_distribution *durations; /* of pairs */
	char key[];			   /* its values as they are printed, each before a tab */
};

/* All that adds up over the CPUs. */
struct nd_stats_totals {
	uint64_t events, first, last;
	uint64_t left_out; /* for want of a field */
	uint64_t gaps, lost_events, lost_packets;
};

struct nd_stats {
	const struct nd_question *question;
	struct nd_stats_totals totals;
	struct lh_table *groups;
	bool only_counts_names;
	struct nd_known_name {
		char *name;
		struct nd_group *group;
	} known_names[251]; /* by the address of an event's name, to spare building its key */

	void *begun; /* pairs, for tsearch */
	uint64_t gap_end, unpaired_ends, unpaired_beginnings, pairs_with_gaps;
	struct nd_distribution durations;

	struct nd_cat_output scratch;
};

/* groups.c */

/* Whether --by means a field by this word, and not such as the event's name. */
bool nd_stats_is_field(const char *by);
bool nd_stats_needs_fields(const struct nd_question *question);

void nd_stats_init(struct nd_stats *stats, const struct nd_question *question);
void nd_stats_deinit(struct nd_stats *stats);

/* Counts all that is left in the reading's merge, unless `*stop` is set. */
void nd_stats_read(struct nd_stats *stats, struct nd_reading *reading,
		   const volatile sig_atomic_t *stop);

/* Values that the key `known` has stay; it may be NULL. Those that the event lacks are empty. The
 * key lasts until the next use of the scratch, and is NULL if it does not fit that. */
const char *nd_stats_key(struct nd_stats *stats, const struct nd_event *event, const char *known,
			 bool *has_all);

struct nd_group *nd_stats_group(struct nd_stats *stats, const char *key);
void nd_stats_add_totals(struct nd_stats *stats, const struct nd_stats_totals *more);

/* pairs.c */

void nd_stats_pair(struct nd_stats *stats, const struct nd_event *event,
		   const struct nd_where *where);

/* workers.c */

/* As nd_stats_read, in a process for each of our CPUs if the streams can be shared out. */
void nd_stats_read_in_parallel(struct nd_stats *stats, struct nd_reading *reading,
			       const volatile sig_atomic_t *stop);

/* print.c */

void nd_stats_print(const struct nd_stats *stats, const struct nd_reading *reading,
		    struct nd_cat_output *out);
