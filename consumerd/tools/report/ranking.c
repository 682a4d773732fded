/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/ranking.h"

int nd_compare_losses(struct nd_loss_total a, struct nd_loss_total b)
{
	return ND_COMPARE(b.uncounted_gaps, a.uncounted_gaps) ?: ND_COMPARE(b.packets, a.packets) ?: ND_COMPARE(b.events, a.events);
}

static struct nd_loss_total loss_of(const struct nd_ranked *item)
{
	return item->gap ? nd_gap_total(item->gap) : item->stream->lost;
}

static int by_place(const void *first, const void *second)
{
	const struct nd_ranked *a = first, *b = second;

	return (a->gap ? ND_COMPARE(a->gap->begin, b->gap->begin) : 0)
		       ?: ND_COMPARE(a->stream, b->stream);
}

static int by_loss(const void *first, const void *second)
{
	return nd_compare_losses(loss_of(first), loss_of(second)) ?: by_place(first, second);
}

static struct nd_ranking keep_largest(struct nd_ranking ranking, size_t limit)
{
	nd_list_sort(&ranking, by_loss);
	ranking.left_out = ranking.count - MIN(ranking.count, limit);
	ranking.count -= ranking.left_out;
	nd_list_sort(&ranking, by_place);
	return ranking;
}

struct nd_ranking nd_largest_gaps(const struct nd_report_channel *channel, size_t limit)
{
	struct nd_ranking all = {0};

	for (ND_EACH(stream, &channel->streams))
		for (ND_EACH(gap, &stream->gaps))
			*nd_list_add(&all) = (struct nd_ranked){stream, gap};
	return keep_largest(all, limit);
}

struct nd_ranking nd_lossiest_streams(const struct nd_report_channel *channel, size_t limit)
{
	struct nd_ranking all = {0};

	for (ND_EACH(stream, &channel->streams))
		if (nd_has_loss(stream->lost))
			*nd_list_add(&all) = (struct nd_ranked){stream, NULL};
	return keep_largest(all, limit);
}

struct nd_ranking nd_cut_streams(const struct nd_report_channel *channel, size_t limit)
{
	struct nd_ranking all = {0};

	for (ND_EACH(stream, &channel->streams))
		if (stream->ended == ND_ENDED_CUT)
			*nd_list_add(&all) = (struct nd_ranked){stream, NULL};
	return keep_largest(all, limit);
}

void nd_ranking_deinit(struct nd_ranking *ranking)
{
	free(ranking->items);
	*ranking = (struct nd_ranking){0};
}
