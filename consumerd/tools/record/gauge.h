/* SPDX-License-Identifier: GPL-2.0-only */
/* Watches a recording grow, by its files: that works with any consumer, and wakes none. */
#pragma once

#include "consumerd/tools/record/options.h"

enum nd_limit {
	ND_NO_LIMIT,
	ND_LIMIT_DURATION,
	ND_LIMIT_SIZE,
	ND_LIMIT_DISK,
};

struct nd_gauge {
	const struct nd_record_options *options;
	const char *folder;
	const char *control; /* of the engine that counts its losses; NULL if none is ours */
	uint64_t started_at, next_look;

	uint64_t bytes, rate;
	uint64_t period_start, period_bytes; /* of the rate that is being measured */
	uint64_t shown_at;
	int shown_width;
};

/* Call it at `next_look`, which it moves on. On a terminal it shows the progress. */
enum nd_limit nd_gauge_look(struct nd_gauge *gauge, uint64_t now);

void nd_gauge_hide(struct nd_gauge *gauge);
