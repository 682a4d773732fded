/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides where a ring's packets go among a stream's. Those in the files never move. */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

/* `ring` is in order, and owns the bytes that the stream's packets then point to. */
void nd_splice_ring(const struct nd_repair_ctx *ctx, struct nd_worked_stream *stream,
		    const nd_found_packets *ring);
