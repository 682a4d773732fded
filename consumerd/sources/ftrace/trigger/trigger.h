/* SPDX-License-Identifier: GPL-2.0-only */
/* A latency trigger: a thread that reports pairs of events that are too far apart in time. The
 * kernel pairs them where it can. Either way the trigger has tracefs instances of its own, because
 * adding a histogram would empty the recording's rings.
 *
 * Threads: any that may block. */
#pragma once

#include "consumerd/engine/placement/plan.h"
#include "consumerd/sources/ftrace/trigger/pairing.h"

struct nd_trigger;

struct nd_trigger_listener {
	/* Runs on the trigger's thread. Pairs within a few milliseconds of each other are reported
	 * together, as the longest and their count. */
	void (*fired)(struct nd_trigger_listener *listener,
		      const struct nd_trigger_settings *trigger, const struct nd_late_pair *longest,
		      uint64_t count);
};

/* Checks that the kernel has both events and their key fields. */
int nd_trigger_check(const struct nd_trigger_settings *settings, struct nd_error *err);

/* `name` is for its instances (instance.h). `plan` must outlive it. Free it after a failure too. */
int nd_trigger_start(struct nd_trigger **trigger, const struct nd_plan *plan,
		     const struct nd_trigger_settings *settings, const char *name,
		     struct nd_trigger_listener *listener, struct nd_error *err);

/* Returns once the listener has been told of every pair so far. Both accept NULL. */
void nd_trigger_stop(struct nd_trigger *trigger);
void nd_trigger_free(struct nd_trigger *trigger);
