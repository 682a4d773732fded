/* SPDX-License-Identifier: GPL-2.0-only */
/* Memory for rings: whether there is enough, and putting it on the right node. */
#pragma once

#include "consumerd/engine/plan.h"

#include <stdbool.h>
#include <stdint.h>

/* Fails, with both figures, if taking `bytes` would bring on the out-of-memory killer. */
int nd_memory_check_available(uint64_t bytes, struct nd_error *err);

/* Has the first `size` bytes of an empty memory file come from `cpu`'s node, whoever fills them.
 * A full node lends from its neighbours rather than fail. */
void nd_memory_place_file(const struct nd_plan *plan, unsigned cpu, int fd, size_t size);

/* Backs a placed memory file with huge pages, which a disk takes as a few segments rather than
 * hundreds. Stops, and returns false, as soon as the kernel has trouble finding one. */
bool nd_memory_use_huge_pages(int fd, size_t size);

/* A shared mapping, aligned so that each huge page of the file is one entry in the page tables and
 * is pinned for a write in one step. Release it with munmap. NULL on failure. */
uint8_t *nd_memory_map_file(int fd, size_t size);
