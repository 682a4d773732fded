/* SPDX-License-Identifier: GPL-2.0-only */
/* Most losses are told twice: by a journal, and by a step in the packets' counters. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

struct nd_losses {
	struct nd_loss *items;
	size_t count;
};

/* Takes from the steps what the stream's gaps, which are from its journals, tell already. `outside`
 * are the steps across absent packets. Each list is in order of time. */
void nd_reconcile(const struct nd_report_stream *stream, struct nd_losses *steps,
		  struct nd_losses *outside);
