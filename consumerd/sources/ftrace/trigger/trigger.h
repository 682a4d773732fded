/* SPDX-License-Identifier: GPL-2.0-only */
/* A latency trigger: a thread that tells of pairs of events that lay too far apart. The kernel
 * pairs them where it can. Either way they are recorded in instances apart from the recording's,
 * whose rings a histogram would empty.
 *
 * Threads: any that may block. */
#pragma once

#include "consumerd/engine/placement/plan.h"
#include "consumerd/sources/ftrace/trigger/pairing.h"

struct nd_trigger;

struct nd_trigger_listener {
	/* On the trigger's thread. Of pairs that come within a few milliseconds of each other, it
	 * is told the longest, and how many there were. */
	void (*fired)(struct nd_trigger_listener *listener,
		      const struct nd_trigger_settings *trigger, const struct nd_late_pair *longest,
		      uint64_t count);
};

/* What a start would find wrong with its fields. */
int nd_trigger_check(const struct nd_trigger_settings *settings, struct nd_error *err);

/* `name` is for its instances (reclaim.h). `plan` must outlive it. Free it after a failure too. */
int nd_trigger_start(struct nd_trigger **trigger, const struct nd_plan *plan,
		     const struct nd_trigger_settings *settings, const char *name,
		     struct nd_trigger_listener *listener, struct nd_error *err);

/* Returns once the listener has been told of every pair so far. Both accept NULL. */
void nd_trigger_stop(struct nd_trigger *trigger);
void nd_trigger_free(struct nd_trigger *trigger);
