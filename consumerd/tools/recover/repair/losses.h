/* SPDX-License-Identifier: GPL-2.0-only */
/* Enters what the crash cost a stream in its journal, with the cause "crash". */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

/* What is known of the time after a stream's last packet. */
struct nd_stream_end {
	bool ring_read;
	bool cut_off;	  /* it was being written, and nothing tells how much more there was */
	uint64_t packets; /* that its ring had, and that are lost in whole or in part */
};

/* Before holes are closed. Takes out what an earlier run entered for packets that are now back. */
int nd_losses_record(const struct nd_repair_ctx *ctx, const struct nd_worked_stream *stream,
		     struct nd_stream_end end, struct nd_error *err);
