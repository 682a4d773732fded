/* SPDX-License-Identifier: GPL-2.0-only */
/* Memory for rings: whether there is enough, and putting it on the right node. */
#pragma once

#include "consumerd/engine/plan.h"

#include <stdint.h>

/* Fails, with both figures, if taking `bytes` would bring on the out-of-memory killer. */
int nd_memory_check_available(uint64_t bytes, struct nd_error *err);

/* Has the first `size` bytes of an empty memory file come from `cpu`'s node, whoever fills them.
 * A full node lends from its neighbours rather than fail. */
void nd_memory_place_file(const struct nd_plan *plan, unsigned cpu, int fd, size_t size);
