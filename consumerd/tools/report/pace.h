/* SPDX-License-Identifier: GPL-2.0-only */
/* How fast a stream's packets were filled. */
#pragma once

#include "common/clock.h"
#include "consumerd/tools/trace/survey/packets.h"

/* About as long as a busy machine keeps a drain thread waiting. */
#define ND_BURST_WINDOW (20 * ND_MILLISECOND)

enum {
	ND_PACE_PACKETS = 16,
	ND_PACE_SLICES = 8,
};

/* Starts zeroed. */
struct nd_pace {
	uint64_t burst; /* the most bytes in packets that ended within one window */

	struct {
		uint64_t content, duration;
	} recent[ND_PACE_PACKETS];
	uint64_t count;
	uint64_t slices[ND_PACE_SLICES], slice, in_window;
	struct nd_report_onset onset;
};

void nd_pace_note(struct nd_pace *pace, const struct nd_report_file *file,
		  const struct nd_report_packet *packet);

/* For a loss that the last packet reveals. */
struct nd_report_onset nd_pace_onset(const struct nd_pace *pace);
