/* SPDX-License-Identifier: GPL-2.0-only */
/* The process that has the engine of a `record` with -k or --flight: a service that lasts as long
 * as the recording. With -u too, the session daemon's drop-in attaches to it. It is the owner's
 * child. */
#pragma once

#include "consumerd/engine/status.h"
#include "consumerd/service/control/control_client.h"
#include "consumerd/tools/record/home.h"
#include "consumerd/tools/record/options.h"

struct nd_recorder {
	pid_t pid;
	int reports;
	bool uses_ftrace;
	struct nd_control_path control;
};

struct nd_recorder_totals {
	struct nd_tally ftrace;
	struct nd_flight_status flight;
};

#define ND_RECORDER_FIRE_SOCKET "fire" /* in the home */

/* Returns once events are being recorded. It logs to `log`. */
int nd_recorder_start(struct nd_recorder *recorder, const struct nd_record_options *options,
		      const char *folder, const struct nd_home *home, int log,
		      struct nd_error *err);

/* Returns once the snapshots that have fired are written. No more can fire then. */
void nd_recorder_await_snapshots(const struct nd_recorder *recorder);

/* Returns once the files are finished, and the instance is gone. */
int nd_recorder_finish(struct nd_recorder *recorder, struct nd_recorder_totals *totals,
		       struct nd_error *err);

/* session.c: the one LTTng session of a recording. These calls block, and talk to the daemon that
 * nd_sessiond_start has started. */

#define ND_RECORD_SESSION "numadrain"

/* Once this returns, a program that starts is traced from before its main function. */
int nd_session_start(const struct nd_record_options *options, const char *folder,
		     struct nd_error *err);

/* Returns once the trace is complete. */
int nd_session_finish(uint64_t *lost_events, struct nd_error *err);
