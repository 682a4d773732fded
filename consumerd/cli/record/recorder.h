/* SPDX-License-Identifier: GPL-2.0-only */
/* The process that has the engine of a `record -k`: a service that lasts as long as the recording.
 * With -u too, the session daemon's drop-in attaches to it. It is the keeper's child. */
#pragma once

#include "consumerd/cli/record/home.h"
#include "consumerd/cli/record/options.h"
#include "consumerd/service/control_client.h"

struct nd_recorder {
	pid_t pid;
	int reports;
	struct nd_control_path control;
};

struct nd_kernel_totals {
	uint64_t bytes, lost_events;
};

/* Returns once events are being recorded. It logs to `log`. */
int nd_recorder_start(struct nd_recorder *recorder, const struct nd_record_options *options,
		      const char *folder, const struct nd_home *home, int log,
		      struct nd_error *err);

/* Returns once the files are finished, and the instance is gone. */
int nd_recorder_finish(struct nd_recorder *recorder, struct nd_kernel_totals *totals,
		       struct nd_error *err);
