/* SPDX-License-Identifier: GPL-2.0-only */
/* Readers need each packet to begin where the last one ends. A hole becomes the padding of the
 * packet before it, so closing one moves nothing, and a ring can still fill it later. */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

void nd_close_holes(const struct nd_repair_ctx *ctx, struct nd_worked_file *file);
