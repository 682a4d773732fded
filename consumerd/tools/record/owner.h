/* SPDX-License-Identifier: GPL-2.0-only */
/* The owner: a process that owns a recording's daemons, session and home. It has a process session
 * of its own, so neither Ctrl-C nor the death of `record` reaches it: it finishes the trace and
 * cleans up when its socket closes, for whatever reason. It also makes the calls that can block,
 * which leaves `record` free to answer signals. */
#pragma once

#include "consumerd/tools/record/recorder.h"

#include <sys/types.h>

struct nd_owner {
	pid_t pid;
	int reports; /* readable when the session has started, and again when all is over */
	int log;     /* what the daemons print */
	struct nd_home home;
};

struct nd_owner_report {
	struct nd_error error;	    /* code 0 for success; a failure is the last report */
	struct nd_recorder started; /* in the first report, if there is a recorder */
	uint64_t lost_events;	    /* in user space */
	struct nd_recorder_totals recorder;
	struct nd_sudo sudo;
};

/* The owner inherits the caller's signal mask, which must block the signals that end a process. */
int nd_owner_start(struct nd_owner *owner, const struct nd_record_options *options,
		   const char *folder, struct nd_error *err);

/* Waits for the next report. An owner that died gives a failure. */
void nd_owner_receive(struct nd_owner *owner, struct nd_owner_report *report);

/* Asks for the trace to be finished. */
void nd_owner_request_stop(struct nd_owner *owner);

/* Kills the owner and whatever is left of its daemons, and deletes the home. Leaves `log` open for
 * their remaining output. */
void nd_owner_end(struct nd_owner *owner);
