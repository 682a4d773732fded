/* SPDX-License-Identifier: GPL-2.0-only */
/* How long something took, many times over, in memory that does not grow with their number. */
#pragma once

#include "common/list.h"

#include <stdint.h>

enum {
	ND_WORST_CASES = 5
};

/* Each is under 1% wide. */
struct nd_bucket {
	uint64_t least, count;
};

/* Starts as zeros. */
struct nd_distribution {
	ND_LIST(struct nd_bucket) buckets; /* in order */
	uint64_t count, least;
	struct nd_case {
		uint64_t duration, time; /* `time` of its beginning */
		char *key;
	} worst[ND_WORST_CASES]; /* the longest first; those without a key are unused */
};

void nd_distribution_add(struct nd_distribution *distribution, uint64_t duration, uint64_t time,
			 const char *key);

/* At most 1% above the true one. It needs a case. */
uint64_t nd_distribution_percentile(const struct nd_distribution *distribution, unsigned permille);

/* counts[N] is of the durations that have N binary digits. */
void nd_distribution_histogram(const struct nd_distribution *distribution, uint64_t counts[65]);

void nd_distribution_deinit(struct nd_distribution *distribution);
