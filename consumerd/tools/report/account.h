/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds a stream's gaps. Packets carry a running count of discarded events and a sequence number,
 * so a step in either is a loss. Journals tell of the same losses, with their causes, and of those
 * that no later packet reveals. What no journal explains has an unknown cause. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* Reads the stream's files, and fills in all but its event size. `channel_begin` dates the losses
 * of a stream without packets; UINT64_MAX if it is unknown. */
void nd_stream_account(struct nd_report *report, struct nd_report_stream *stream,
		       uint64_t channel_begin);
