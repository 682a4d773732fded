/* SPDX-License-Identifier: GPL-2.0-only */
/* The ring and reserve sizes that would have been enough. docs/report.md gives the reasoning. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* Fills in each channel's advice, and the reserve's. Reads no file. `subbuf_count` stands in where
 * a trace does not record it; 0 to have it estimated. */
void nd_report_advise(struct nd_report *report, uint64_t subbuf_count);

static inline uint64_t nd_ring_bytes(struct nd_ring_shape ring)
{
	return ring.subbuf_size * ring.subbuf_count;
}
