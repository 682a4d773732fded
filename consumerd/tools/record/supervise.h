/* SPDX-License-Identifier: GPL-2.0-only */
/* A recording from start to end: starts the owner, runs the command, waits for the trace. All the
 * while it answers signals and passes on what the daemons print. */
#pragma once

#include "consumerd/tools/record/gauge.h"
#include "consumerd/tools/record/output.h"
#include "consumerd/tools/record/recorder.h"

struct nd_outcome {
	bool began;
	uint64_t nanoseconds; /* for which it recorded */
	enum nd_limit limit;  /* that ended it */
	uint64_t lost_events; /* in user space */
	struct nd_recorder_totals recorder;
	struct nd_sudo sudo;
	bool failed; /* a daemon has died, or the consumer has logged an error */
};

/* Told as soon as the trace is finished, which may be long before the command is. `failure` is NULL
 * unless the recording failed; `outcome` holds what is known even so. */
typedef void nd_outcome_listener(const struct nd_outcome *outcome, const struct nd_error *failure,
				 void *context);

/* Returns the command's status, what a shell gives for one that did not run, or 0 without one.
 * Signals stay blocked. */
int nd_supervise(struct nd_record_options *options, const char *folder, unsigned cpus,
		 nd_outcome_listener *listener, void *context);

/* summary.c: what `record` says at its end. */

/* For a recording that began. `collector` is "" for a trace that is here. Fails if the trace is
 * cut, or lacks packets that could not be stored. */
int nd_record_summarize(const struct nd_record_options *options,
			const struct nd_record_output *output, const char *collector,
			const struct nd_outcome *outcome, struct nd_error *err);
