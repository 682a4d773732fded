/* SPDX-License-Identifier: GPL-2.0-only */
/* Asks whether any thread can still be inside a ring's closed packets. Its suspects are all the
 * threads that share the ring, and each is cleared once /proc shows that it has exited or moved on.
 * docs/killed-writers.md has the argument.
 *
 * Threads: a drain thread owns it, and lends it to a worker for each round. */
#pragma once

#include "consumerd/sources/lttng/stall/stall_workers.h"
#include "consumerd/sources/lttng/stream/ring.h"

struct nd_writer_check;

/* About the packets that are closed now. `news` is set to expire when they are found vacated.
 * NULL without memory. */
struct nd_writer_check *nd_writer_check_open(struct nd_stall_workers *stall_workers,
					     const struct nd_ring *ring, uid_t writers,
					     struct nd_loop *home, struct nd_timer *news);

bool nd_writer_check_found_vacated(const struct nd_writer_check *check);

/* What it waits for, in words; "" until the first round has ended or is overdue. */
const char *nd_writer_check_obstacle(const struct nd_writer_check *check);

/* Never waits. Accepts NULL. */
void nd_writer_check_close(struct nd_writer_check *check);
