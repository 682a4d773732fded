/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/formats/sidecar/loss.h"

#include <stdbool.h>
#include <stdio.h>

/* The lines of a stream's loss journal, .NAME.journal (docs/journal.md). */

#define ND_JOURNAL_SUFFIX ".journal"
#define ND_JOURNAL_VERSION 1

struct nd_journal_heading {
	unsigned cpu;
	bool has_sizes; /* the rest; `recover` does not know them */
	int node;
	uint64_t packet_size, packet_count, reserve_size;
};

struct nd_journal_entry {
	bool is_delay;
	struct nd_loss loss; /* a delay has only its times */
	uint64_t longest, peak_backlog;
};

void nd_journal_print_heading(const struct nd_journal_heading *heading, FILE *out);
void nd_journal_print_entry(const struct nd_journal_entry *entry, FILE *out);
void nd_journal_print_incident(const struct nd_incident *incident, FILE *out);

struct nd_journal_line {
	enum nd_journal_line_kind {
		ND_LINE_DAMAGED,
		ND_LINE_UNKNOWN, /* of a later release */
		ND_LINE_HEADING,
		ND_LINE_ENDING, /* the first line of .NAME.ended, which entries may follow */
		ND_LINE_ENTRY,
		ND_LINE_INCIDENT,
	} kind;
	uint64_t version; /* of a heading */
	union {
		struct nd_journal_heading heading;
		struct nd_journal_entry entry;
		struct nd_incident incident;
	};
};

/* Times stay on the trace's clock. */
struct nd_journal_line nd_journal_parse_line(const char *text);
