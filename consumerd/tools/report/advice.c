/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/report.h"

#include "common/units.h"
#include "config/reserve.h"
#include "consumerd/tools/report/pace.h"
#include "consumerd/tools/report/shortage.h"

#include <unistd.h>

#define MARGIN 1.5
#define USUAL_SUBBUF_COUNT 8
#define LARGE_SUBBUF_SIZE (16 * ND_MIB) /* beyond it, rings grow by their count */
#define ASSUMED_SUBBUF_COUNT 16
#define MAX_EVIDENT_SUBBUF_COUNT 256
#define LEAST_RESERVE (64 * ND_MIB)
#define MAX_BYTES 0x1p50 /* damaged counters can ask for anything */
#define OVERLOAD_DURATION (5 * ND_SECOND)

/* Reserve that one stream holds for a time. */
struct claim {
	int node;
	uint64_t begin, end;
	double bytes;
	bool refused; /* the recorded reserve did not suffice */
};

typedef ND_LIST(struct claim) claim_list;

/* The largest size in bytes that any of a channel's rings needs. */
struct ring_needs {
	double with_reserve, without_reserve;
	bool closed_early; /* by a timer, so that larger sub-buffers would stay empty */
	double lost;
};

static uint64_t whole_bytes(double bytes)
{
	return (uint64_t)MIN(bytes, MAX_BYTES);
}

static uint64_t power_of_two_from(uint64_t least)
{
	return least <= 1 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(least - 1));
}

/* A ring cannot overflow before it has had as many packets as sub-buffers. If it did so just then,
 * it was stalled from the start. */
static uint64_t guess_subbuf_count(const struct nd_report_channel *channel)
{
	uint64_t most = 0;

	for (ND_EACH(stream, &channel->streams))
		most = MAX(most, stream->packets_to_first_loss);
	if (most == 0 || most > MAX_EVIDENT_SUBBUF_COUNT)
		return ASSUMED_SUBBUF_COUNT;

	uint64_t count = power_of_two_from(most + 1) / 2;
	return count == most ? count : MIN(count, ASSUMED_SUBBUF_COUNT);
}

static void find_recorded_ring(struct nd_report_channel *channel, uint64_t subbuf_count)
{
	struct nd_channel_advice *advice = &channel->advice;
	struct nd_ring_shape known = {0};
	uint64_t largest_packet = getpagesize();

	for (ND_EACH(stream, &channel->streams)) {
		known.subbuf_size = MAX(known.subbuf_size, stream->subbuf_size);
		known.subbuf_count = MAX(known.subbuf_count, stream->subbuf_count);
		largest_packet = MAX(largest_packet, stream->largest_packet);
	}
	advice->size_assumed = known.subbuf_size == 0;
	advice->count_assumed = known.subbuf_count == 0 && subbuf_count == 0;
	advice->recorded.subbuf_size = power_of_two_from(known.subbuf_size ?: largest_packet);
	advice->recorded.subbuf_count = known.subbuf_count ?: subbuf_count ?: guess_subbuf_count(channel);
}

/* The ring was full if anything was lost. */
static double bytes_to_hold(const struct nd_shortage *shortage, struct nd_ring_shape ring)
{
	double lost = nd_shortage_excess(shortage);

	return shortage->backlog + (lost > 0 ? (double)nd_ring_bytes(ring) + lost : 0);
}

static void add_needs(struct ring_needs *needs, const struct nd_shortage *shortage,
		      const struct nd_report_stream *stream, struct nd_ring_shape ring)
{
	double lost = nd_shortage_excess(shortage), ring_bytes = (double)nd_ring_bytes(ring);
	uint64_t packet_bytes = stream->onset.packet_bytes ?: ring.subbuf_size;
	double spread = MAX((double)ring.subbuf_size / (double)packet_bytes, 1);
	double all = bytes_to_hold(shortage, ring) + lost * (spread - 1);

	needs->lost += shortage->lost;
	needs->without_reserve = MAX(needs->without_reserve, MARGIN * all);
	if (lost == 0)
		return;
	needs->closed_early |= spread > 2;

	/* Packets move to the reserve once the ring is half full. The other half takes what comes
	 * while the drain thread waits for a CPU. */
	double by_rate = stream->onset.bytes_per_second * ND_BURST_WINDOW / ND_SECOND;
	double burst = MAX((double)stream->burst, by_rate);
	needs->with_reserve = MAX(needs->with_reserve, MIN(2 * burst, MARGIN * all));
	if (shortage->lost_in_ring > 0)
		needs->with_reserve = MAX(needs->with_reserve,
					  MARGIN * (ring_bytes + shortage->lost_in_ring * spread));
}

static struct nd_ring_shape grow(struct nd_ring_shape ring, double bytes, bool by_count_alone)
{
	while (nd_ring_bytes(ring) < whole_bytes(bytes)) {
		if (by_count_alone || ring.subbuf_count < USUAL_SUBBUF_COUNT ||
		    ring.subbuf_size >= LARGE_SUBBUF_SIZE)
			ring.subbuf_count *= 2;
		else
			ring.subbuf_size *= 2;
	}
	return ring;
}

static bool is_overload(const struct nd_shortage *shortage, const struct nd_report_channel *channel)
{
	uint64_t duration = shortage->end - shortage->begin;

	return shortage->lost_to_disk + shortage->lost_unexplained > shortage->lost / 2 &&
	       duration >= OVERLOAD_DURATION && duration > (channel->end - channel->begin) / 2;
}

static void add_claim(claim_list *claims, const struct nd_shortage *shortage,
		      const struct nd_channel_advice *advice)
{
	/* A parked packet costs an extra page. */
	double overhead = (double)getpagesize() / (double)advice->with_reserve.subbuf_size;

	if (shortage->backlog + shortage->lost_to_disk + shortage->lost_unexplained == 0)
		return;
	*nd_list_add(claims) = (struct claim){
		.node = shortage->node,
		.begin = shortage->begin,
		.end = shortage->end,
		.bytes = bytes_to_hold(shortage, advice->recorded) * (1 + overhead),
		.refused = shortage->lost_to_disk > 0,
	};
}

static void advise_channel(struct nd_report_channel *channel, claim_list *claims)
{
	struct nd_channel_advice *advice = &channel->advice;
	struct nd_shortages shortages = {0};
	struct ring_needs needs = {0};

	for (ND_EACH(stream, &channel->streams)) {
		size_t first = shortages.count;

		nd_find_shortages(&shortages, stream, advice);
		for (size_t i = first; i < shortages.count; i++)
			add_needs(&needs, &shortages.items[i], stream, advice->recorded);
	}
	advice->lost_bytes = whole_bytes(needs.lost);
	advice->with_reserve = grow(advice->recorded, needs.with_reserve, needs.closed_early);
	advice->without_reserve = grow(advice->recorded, needs.without_reserve, needs.closed_early);

	for (ND_EACH(shortage, &shortages)) {
		advice->cause_unknown |= shortage->lost_unexplained > 0;
		advice->outgrown_at = MAX(advice->outgrown_at, shortage->outgrown_at);
		advice->overloaded |= is_overload(shortage, channel);
		add_claim(claims, shortage, advice);
	}
	free(shortages.items);
}

static int by_node_and_time(const void *first, const void *second)
{
	const struct claim *a = first, *b = second;

	return ND_COMPARE(a->node, b->node) ?: ND_COMPARE(a->begin, b->begin);
}

/* The peak need of the busiest node: all that its streams hold at once, plus what must stay free
 * for the largest of them to be allowed its share. */
static double reserve_for(claim_list *claims)
{
	claim_list held = {0};
	double most = 0;

	nd_list_sort(claims, by_node_and_time);
	for (ND_EACH(claim, claims)) {
		double total = 0, largest = 0;
		size_t kept = 0;

		*nd_list_add(&held) = *claim;
		for (ND_EACH(other, &held)) {
			if (other->node != claim->node || other->end < claim->begin)
				continue;
			total += other->bytes;
			largest = MAX(largest, other->bytes);
			held.items[kept++] = *other;
		}
		held.count = kept;
		most = MAX(most, total + largest / ND_RESERVE_SHARE_OF_FREE);
	}
	free(held.items);
	return most;
}

static struct nd_reserve_advice recorded_reserve(const struct nd_report *report)
{
	struct nd_reserve_advice reserve = {0};

	for (ND_EACH(channel, &report->channels))
		for (ND_EACH(stream, &channel->streams)) {
			reserve.recorded |= stream->has_journal;
			reserve.had = MAX(reserve.had, whole_bytes((double)stream->reserve));
		}
	if (!reserve.recorded)
		reserve.had = LEAST_RESERVE;
	return reserve;
}

static bool rings_alone_suffice(const struct nd_report *report)
{
	for (ND_EACH(channel, &report->channels))
		if (nd_ring_bytes(channel->advice.with_reserve) <
		    nd_ring_bytes(channel->advice.without_reserve))
			return false;
	return true;
}

static void advise_reserve(struct nd_report *report, claim_list *claims)
{
	struct nd_reserve_advice reserve = recorded_reserve(report);
	uint64_t needed = whole_bytes(MARGIN * reserve_for(claims));
	bool refused = false;

	for (ND_EACH(claim, claims))
		refused |= claim->refused;
	/* The reserve ran out although this trace fits in it, so other streams must have used it
	 * too. */
	if (refused && needed <= reserve.had)
		needed += reserve.had;

	uint64_t step = MAX(power_of_two_from(needed) / 16, ND_MIB);
	bool enough = needed <= reserve.had || rings_alone_suffice(report);
	reserve.advised = enough ? reserve.had : ND_ROUND_UP(needed, step);
	report->reserve = reserve;
}

void nd_report_advise(struct nd_report *report, uint64_t subbuf_count)
{
	claim_list claims = {0};

	for (ND_EACH(channel, &report->channels)) {
		find_recorded_ring(channel, subbuf_count);
		advise_channel(channel, &claims);
	}
	advise_reserve(report, &claims);
	free(claims.items);
}
