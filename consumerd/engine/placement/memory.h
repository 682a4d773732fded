/* SPDX-License-Identifier: GPL-2.0-only */
/* Putting memory on the right node. If that is full, pages come from its neighbours. */
#pragma once

#include "common/units.h"
#include "consumerd/engine/placement/plan.h"

#include <stdbool.h>

#define ND_HUGE_PAGE (2 * ND_MIB)

/* For this thread and those that it starts. A policy from numactl or systemd would decide where all
 * that is placed by first touch lies. */
void nd_memory_drop_inherited_policy(void);

/* An empty memory file that only this user can open. `flags` are memfd_create's. */
int nd_memory_new_file(const char *name, unsigned flags);

/* Has the first `size` bytes of an empty file in memory come from `cpu`'s node, whoever fills
 * them. That may take them at once, so check for room first. */
void nd_memory_place_file(const struct nd_plan *plan, unsigned cpu, int fd, size_t size,
			  bool on_demand);

/* Returns a memfd on `cpu`'s node. While `*huge`, it gets huge pages, which a disk takes as a few
 * segments rather than hundreds. `*huge` turns false once the kernel has trouble finding one. */
int nd_memory_new_ring_file(const struct nd_plan *plan, unsigned cpu, size_t size, bool on_demand,
			    bool *huge, struct nd_error *err);

/* Gives memory to the ND_HUGE_PAGE bytes at `extent`, in the mapping of a memory file. `huge` is as
 * above. Returns 0 or a negative errno. */
int nd_memory_fill(uint8_t *extent, bool *huge);

/* Release these with munmap. They give NULL on failure. */

/* Shared, and aligned so that each huge page of the file is one entry in the page tables and is
 * pinned for a write in one step. With an `fd` of -1, the file is new and has no name. */
uint8_t *nd_memory_map_file(int fd, size_t size);

/* Private and untouched. If mbind to `node` fails, pages are placed by first touch. */
uint8_t *nd_memory_map(size_t size, int node);

#define ND_RESERVE_NAME "numadrain-reserve"

/* A new memory file that is all holes, placed likewise. Sets `file` to its descriptor, unless
 * RLIMIT_FSIZE leaves it without one. */
uint8_t *nd_memory_map_reserve(const char *name, size_t size, int node, int *file);

/* The same, filled from the huge pages that the administrator has set aside on that node, if they
 * suffice. */
uint8_t *nd_memory_map_reserved_huge_pages(size_t size, int node, int *file);
