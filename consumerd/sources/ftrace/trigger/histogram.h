/* SPDX-License-Identifier: GPL-2.0-only */
/* Having the kernel pair events: a histogram on `from` notes the time by key, and one on `to` emits
 * a synthetic event with the fields `delay` and `key`. Using a noted time in an expression also
 * erases it, and that is all that the histograms on cancelling events do. The calls block. */
#pragma once

#include "config/flight.h"
#include "consumerd/sources/ftrace/instance/access.h"
#include "consumerd/sources/ftrace/trigger/field.h"

#define ND_SYNTHETIC_SYSTEM "synthetic"

enum {
	ND_HISTOGRAM_KEYS = 32768
};

int nd_synthetic_event_add(const char *name, const struct nd_event_field *key,
			   struct nd_error *err);

/* The event must no longer be in use. */
void nd_synthetic_event_remove(const char *name);

/* This empties the instance's rings. Remove them after a failure too. */
int nd_histograms_add(struct tracefs_instance *instance, const struct nd_trigger_settings *trigger,
		      const char *event, struct nd_error *err);

/* False if somebody has removed the histogram on `to`. */
bool nd_histograms_exist(struct tracefs_instance *instance,
			 const struct nd_trigger_settings *trigger);

/* An instance cannot be removed while it has histograms. */
void nd_histograms_remove(struct tracefs_instance *instance,
			  const struct nd_trigger_settings *trigger);
void nd_histograms_remove_all(struct tracefs_instance *instance);

/* The kernel never frees a key, and ignores new ones once its table is full. */
struct nd_histogram_use {
	uint64_t keys, ignored_events;
};

struct nd_histogram_use nd_histograms_measure(struct tracefs_instance *instance,
					      const struct nd_trigger_settings *trigger);

/* cancels.c: a `from` event may never get its `to`. If it stayed open, it would pair with a later
 * `to` that has nothing to do with it. These are the events that show a `from` to be stale, and
 * cancel it. */

enum {
	ND_MAX_CANCELS = 3
};

/* Each cancels the open `from` that has its key. None of them can be a `from` that counts. */
struct nd_cancels {
	struct nd_trigger_end events[ND_MAX_CANCELS];
	size_t count;
};

void nd_cancels_init(struct nd_cancels *cancels, const struct nd_trigger_settings *trigger);
