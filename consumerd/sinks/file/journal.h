/* SPDX-License-Identifier: GPL-2.0-only */
/* What a stream lost and how long its packets waited, kept beside its file (docs/journal.md).
 *
 * Threads: the drain thread adds entries, and hands a batch of them to a worker. */
#pragma once

#include "consumerd/formats/sidecar/journal.h"
#include "consumerd/sinks/file/series.h"

enum {
	ND_JOURNAL_BATCH = 16
};

struct nd_journal_batch {
	size_t count;
	struct nd_journal_entry entries[ND_JOURNAL_BATCH];
	size_t incident_count;
	struct nd_incident *incidents; /* these are never merged */
};

struct nd_journal {
	struct nd_journal_heading heading;
	uint64_t size_limit; /* past which it begins again; 0 for none */

	/* The drain thread's. */
	bool worth_keeping;
	bool delayed; /* the last packet stored was delayed */
	bool misses_incidents;
	struct nd_journal_batch fresh;

	/* The worker's, while it writes. */
	struct nd_journal_batch outgoing;
	int fd; /* -1 until it is created */
	uint64_t size;
};

void nd_journal_add_loss(struct nd_journal *journal, const struct nd_loss *loss);
void nd_journal_add_incident(struct nd_journal *journal, const struct nd_incident *incident);
void nd_journal_deinit(struct nd_journal *journal);

/* For each packet, as it is stored. */
void nd_journal_add_packet(struct nd_journal *journal, const struct nd_packet *packet,
			   uint64_t now);

bool nd_journal_has_news(const struct nd_journal *journal);

/* Before nd_journal_write, and after it has succeeded. */
void nd_journal_prepare_batch(struct nd_journal *journal);
void nd_journal_forget_batch(struct nd_journal *journal);

/* Can block. */
int nd_journal_write(struct nd_journal *journal, struct nd_file_series *series,
		     struct nd_error *err);

/* The lines that nd_journal_write could not write, from malloc; NULL without memory. */
char *nd_journal_print_batch(const struct nd_journal *journal, bool with_heading);

/* Can block. If the last write failed, removes what it left. */
void nd_journal_close(struct nd_journal *journal, struct nd_file_series *series, bool failed);
