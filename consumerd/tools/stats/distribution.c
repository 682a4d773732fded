/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/stats/distribution.h"

#include <string.h>
#include <sys/param.h>

#define KEPT_DIGITS 8

static unsigned binary_digits(uint64_t value)
{
	return value ? 64 - __builtin_clzll(value) : 0;
}

static uint64_t dropped_digits(uint64_t value)
{
	return (UINT64_C(1) << (MAX(binary_digits(value), KEPT_DIGITS) - KEPT_DIGITS)) - 1;
}

static struct nd_bucket *bucket_of(struct nd_distribution *distribution, uint64_t duration)
{
	const uint64_t least = duration & ~dropped_digits(duration);
	const size_t count = distribution->buckets.count;
	size_t at = 0;

	for (size_t end = count; at < end;) {
		const size_t middle = at + (end - at) / 2;

		if (distribution->buckets.items[middle].least < least)
			at = middle + 1;
		else
			end = middle;
	}
	if (at < count && distribution->buckets.items[at].least == least)
		return &distribution->buckets.items[at];
	(void)nd_list_add(&distribution->buckets);

	struct nd_bucket *bucket = &distribution->buckets.items[at];
	memmove(bucket + 1, bucket, (count - at) * sizeof(*bucket));
	*bucket = (struct nd_bucket){.least = least};
	return bucket;
}

void nd_distribution_add(struct nd_distribution *distribution, uint64_t duration, uint64_t time,
			 const char *key)
{
	struct nd_case *place = &distribution->worst[ND_WORST_CASES - 1];

	bucket_of(distribution, duration)->count++;
	distribution->least = distribution->count++ ? MIN(distribution->least, duration) : duration;
	if (place->key && place->duration >= duration)
		return;
	free(place->key);
	for (; place > distribution->worst && (!place[-1].key || place[-1].duration < duration);
	     place--)
		*place = place[-1];
	*place = (struct nd_case){duration, time, nd_allocated(strdup(key))};
}

uint64_t nd_distribution_percentile(const struct nd_distribution *distribution, unsigned permille)
{
	const struct nd_bucket *bucket = distribution->buckets.items;

	for (uint64_t rank = howmany(distribution->count * permille, 1000); rank > bucket->count;)
		rank -= bucket++->count;
	return MIN(bucket->least | dropped_digits(bucket->least), distribution->worst[0].duration);
}

void nd_distribution_histogram(const struct nd_distribution *distribution, uint64_t counts[65])
{
	memset(counts, 0, 65 * sizeof(*counts));
	for (ND_EACH(bucket, &distribution->buckets))
		counts[binary_digits(bucket->least)] += bucket->count;
}

void nd_distribution_deinit(struct nd_distribution *distribution)
{
	free(distribution->buckets.items);
	for (size_t i = 0; i < ND_WORST_CASES; i++)
		free(distribution->worst[i].key);
}
