/* SPDX-License-Identifier: GPL-2.0-only */
/* One CPU of a channel over time, in a fixed number of steps. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

enum {
	ND_TIMELINE_STEPS = 240
};

struct nd_timeline {
	const struct nd_report_channel *channel;
	const struct nd_report_stream *streams; /* one for each owner */
	size_t stream_count;
	uint64_t bytes;
	struct nd_loss_total lost;

	double rate[ND_TIMELINE_STEPS];	    /* stored bytes per second */
	double fill[ND_TIMELINE_STEPS];	    /* the bytes that are known to have waited */
	uint16_t causes[ND_TIMELINE_STEPS]; /* a bit for each that has a gap there */
};

/* Fills in the steps, from the files of the streams. */
void nd_timeline_read(struct nd_timeline *timeline);
