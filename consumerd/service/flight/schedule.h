/* SPDX-License-Identifier: GPL-2.0-only */
/* Which firings get a snapshot, and when. A firing protects history at once. After `after`, a
 * thread writes the snapshot, and only then is history let go.
 *
 * Threads: that of `loop`, which never waits for a disk or a session daemon. */
#pragma once

#include "consumerd/service/flight/snapshot.h"

/* Another thread that is blocked until its snapshot is written. */
struct nd_snapshot_waiter {
	sem_t done;
	char name[ND_CHUNK_NAME_SIZE];
	struct nd_error error;
};

struct nd_schedule {
	struct nd_flight_output *output;
	struct nd_loop *loop;
	void (*became_idle)(struct nd_schedule *schedule);

	struct cds_list_head queue; /* the first may be being written */
	struct nd_timer due;
	uint64_t hold_off_end; /* monotonic */
	uint64_t held_off;     /* since the last snapshot fired */
	bool expedited;

	/* `status` reads these, and must not wait for `loop`, which may be claiming rings. */
	struct {
		_Atomic uint64_t firings, held_off, written, incomplete, refused, waiting;
	} counts;
};

void nd_schedule_init(struct nd_schedule *schedule, struct nd_flight_output *output,
		      struct nd_loop *loop);

/* With a waiter, the firing gets a snapshot of its own, whatever the hold-off. */
void nd_schedule_fire(struct nd_schedule *schedule, const struct nd_firing *firing,
		      struct nd_snapshot_waiter *waiter);

/* From now on, no snapshot waits for `after`. */
void nd_schedule_expedite(struct nd_schedule *schedule);

/* Any thread. */
struct nd_flight_status nd_schedule_count(const struct nd_schedule *schedule);
