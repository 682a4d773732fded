/* SPDX-License-Identifier: GPL-2.0-only */
/* A spool file's format, and its I/O. All but the first two can block. They look only at a
 * segment's name, so a worker may call them while its link goes on. */
#pragma once

#include "consumerd/net/sender/spool.h"

/* What an empty segment and a record take up. */
uint64_t nd_segment_header_size(void);
uint64_t nd_segment_room_for(const struct nd_tx_record *record);

/* Durably, at `end`, which is 0 for a new segment. After a failure, the file ends there again. */
int nd_segment_append(const struct nd_spool *spool, const struct nd_segment *segment, uint64_t end,
		      struct nd_tx_record *const *records, size_t count, struct nd_error *err);

struct nd_segment_reading {
	uint64_t from, to;
	struct cds_list_head records; /* the whole records there */
	uint64_t damaged_bytes;
};

int nd_segment_read(const struct nd_spool *spool, const struct nd_segment *segment,
		    struct nd_segment_reading *reading, struct nd_error *err);

int nd_segment_remove(const struct nd_spool *spool, const struct nd_segment *segment,
		      struct nd_error *err);

bool nd_segment_is_of_later_version(const struct nd_spool *spool, const struct nd_segment *segment);
