/* SPDX-License-Identifier: GPL-2.0-only */
/* Pairs `from` and `to` events by key in user space. They arrive CPU by CPU, and are sorted by
 * time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct nd_late_pair {
	uint64_t time, delay; /* of the `to` event */
	int64_t key;
	unsigned cpu;
};

struct nd_pairing_event {
	uint64_t time;
	int64_t key;
	unsigned cpu;
	/* Sorted in this order at equal times, so an event ends a pair before it begins the
	 * next. */
	enum nd_pairing_kind {
		ND_PAIRING_GAP, /* events were lost before this, so no open pair can be trusted */
		ND_PAIRING_TO,
		ND_PAIRING_CANCEL, /* ends a pair without a result (cancels.c) */
		ND_PAIRING_FROM,
	} kind;
};

/* Set `over` and `found`, and zero the rest. */
struct nd_pairer {
	uint64_t over;
	void (*found)(struct nd_pairer *pairer, const struct nd_late_pair *pair);

	struct nd_pairing_event *waiting;
	size_t waiting_count, capacity;
	void *open; /* `from` events by key, for tsearch */
	size_t open_count;
	uint64_t done_until;
	uint64_t gap_end; /* the gap's start is unknown, so other CPUs' events may lie in it */
	bool has_missed;  /* pairs, through a gap or a lack of room */
};

void nd_pairer_add(struct nd_pairer *pairer, struct nd_pairing_event event);

/* Every event up to `time` has been added. */
void nd_pairer_advance(struct nd_pairer *pairer, uint64_t time);

void nd_pairer_deinit(struct nd_pairer *pairer);
