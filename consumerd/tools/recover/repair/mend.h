/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a stream file match its list of packets. Whole packets are never moved, events reach the
 * disk before the headers that claim them, and the index comes last. So after any interruption the
 * next run finds all that this one did. */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

int nd_mend_file(const struct nd_repair_ctx *ctx, const struct nd_worked_stream *stream,
		 const struct nd_worked_file *file, struct nd_error *err);
