/* SPDX-License-Identifier: GPL-2.0-only */
/* The one LTTng session of a recording. These calls block, and talk to the daemon that
 * nd_sessiond_start has started. */
#pragma once

#include "consumerd/tools/record/options.h"

#define ND_RECORD_SESSION "numadrain"

/* Once this returns, a program that starts is traced from before its main function. */
int nd_session_start(const struct nd_record_options *options, const char *folder,
		     struct nd_error *err);

/* Returns once the trace is complete. */
int nd_session_finish(uint64_t *lost_events, struct nd_error *err);
