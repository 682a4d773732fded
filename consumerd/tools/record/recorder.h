/* SPDX-License-Identifier: GPL-2.0-only */
/* The process that has the engine of a `record` with -k or --flight: a service that lasts as long
 * as the recording. With -u too, the session daemon's drop-in attaches to it. It is the owner's
 * child. */
#pragma once

#include "consumerd/engine/status.h"
#include "consumerd/service/control/control_client.h"
#include "consumerd/sources/ftrace/record/source.h"
#include "consumerd/tools/record/home.h"
#include "consumerd/tools/record/options.h"

struct nd_recorder {
	pid_t pid;
	int reports;
	bool uses_ftrace;
	struct nd_control_path control;
	char marker[ND_MARKER_PATH_SIZE]; /* as nd_ftrace_find_marker gives it */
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
