/* SPDX-License-Identifier: GPL-2.0-only */
/* Picks what a report for people shows, when there is too much to show it all. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

struct nd_ranked {
	const struct nd_report_stream *stream;
	const struct nd_loss *gap; /* NULL for the stream as a whole */
};

struct nd_ranking {
	struct nd_ranked *items;
	size_t count, left_out;
};

/* The gaps that lost most, in order of time. */
struct nd_ranking nd_largest_gaps(const struct nd_report_channel *channel, size_t limit);

/* The streams that lost most, in order of CPU. */
struct nd_ranking nd_lossiest_streams(const struct nd_report_channel *channel, size_t limit);

/* The same, of the streams that are cut. */
struct nd_ranking nd_cut_streams(const struct nd_report_channel *channel, size_t limit);

void nd_ranking_deinit(struct nd_ranking *ranking);

/* Negative if `a` is the greater loss. */
int nd_compare_losses(struct nd_loss_total a, struct nd_loss_total b);
