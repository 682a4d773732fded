/* SPDX-License-Identifier: GPL-2.0-only */
/* A recording from start to end: starts the owner, runs the command, waits for the trace. All the
 * while it answers signals and passes on what the daemons print. */
#pragma once

#include "consumerd/tools/record/output.h"
#include "consumerd/tools/record/recorder.h"

struct nd_outcome {
	int status; /* the command's, or what a shell gives for one that did not run */
	bool command_ran;
	uint64_t nanoseconds; /* for which it ran */
	uint64_t lost_events; /* in user space */
	struct nd_recorder_totals recorder;
	bool failed; /* a daemon has died, or the consumer has logged an error */
};

/* Fails if the recording did; `outcome` holds what is known even so. Signals stay blocked, so that
 * the caller gets to report. */
int nd_supervise(const struct nd_record_options *options, const char *folder, unsigned cpus,
		 struct nd_outcome *outcome, struct nd_error *err);

/* summary.c: what `record` says at its end. */

/* For a command that ran. `collector` is "" for a trace that is here. Fails if the trace is cut, or
 * lacks packets that could not be stored. */
int nd_record_summarize(const struct nd_record_options *options,
			const struct nd_record_output *output, const char *collector,
			const struct nd_outcome *outcome, struct nd_error *err);
