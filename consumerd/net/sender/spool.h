/* SPDX-License-Identifier: GPL-2.0-only */
/* The folder in which records wait for the collector, and its limit (docs/protocol.md). It holds
 * segments: files of one link's records, oldest first.
 *
 * Threads: any, between open and close. A segment belongs to its link. */
#pragma once

#include "consumerd/net/sender/tx_record.h"

struct nd_segment {
	struct cds_list_head link;
	uint64_t number; /* later ones have higher numbers */
	unsigned link_number;
	uint32_t collector;  /* a destination's tag; 0 if its name has none */
	uint64_t size;	     /* of what is durable */
	uint64_t body_bytes; /* of its packets that were not acknowledged from memory */
	bool inherited;	     /* from an earlier process */
	bool sealed;	     /* nothing more is appended */
	bool delivered;	     /* so it is about to be removed */
	bool damage_logged;  /* damage in it has been reported */

	/* How far the present connection has come. */
	uint64_t read_to;
	uint64_t last_sent_as;
	unsigned loaded; /* records read and not yet sent */
};

struct nd_spool {
	int folder; /* -1 if there is no spool */
	char path[PATH_MAX];
	uint64_t limit;
	_Atomic uint64_t used, next_number;
};

/* Takes the folder for this process, and lists in `left` the segments that an earlier one left,
 * oldest first. If another process has it, takes a numbered folder within it instead, or with
 * `awaits` fails with -EBUSY. Close it after a failure too. */
int nd_spool_open(struct nd_spool *spool, const struct nd_spool_settings *settings, bool awaits,
		  struct cds_list_head *left, struct nd_error *err);
void nd_spool_close(struct nd_spool *spool);

/* Reserves room under the limit. The last sixteenth is kept for essential records. */
bool nd_spool_claim(struct nd_spool *spool, uint64_t size, bool essential);
void nd_spool_release(struct nd_spool *spool, uint64_t size);

struct nd_segment_name {
	char text[48];
};

struct nd_segment_name nd_segment_name(const struct nd_segment *segment);
