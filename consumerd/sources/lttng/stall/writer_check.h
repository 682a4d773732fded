/* SPDX-License-Identifier: GPL-2.0-only */
/* Checks whether any thread can still be writing to a ring's closed packets. Every thread that
 * shares the ring is a suspect until /proc shows that it has exited or moved on.
 * docs/killed-writers.md has the argument.
 *
 * Threads: a drain thread owns it, and lends it to a worker for each round. */
#pragma once

#include "consumerd/sources/lttng/stall/stall_workers.h"
#include "consumerd/sources/lttng/stream/ring.h"

struct nd_writer_check;

/* Checks the packets that are closed now. `notify` is set to expire once no writer can be in them.
 * NULL without memory. */
struct nd_writer_check *nd_writer_check_open(struct nd_stall_workers *stall_workers,
					     const struct nd_ring *ring, uid_t writers,
					     struct nd_loop *home, struct nd_timer *notify);

bool nd_writer_check_found_vacated(const struct nd_writer_check *check);

/* What it waits for, in words; "" until the first round has ended or is overdue. */
const char *nd_writer_check_obstacle(const struct nd_writer_check *check);

/* Never waits. Accepts NULL. */
void nd_writer_check_close(struct nd_writer_check *check);
