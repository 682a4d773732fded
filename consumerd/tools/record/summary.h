/* SPDX-License-Identifier: GPL-2.0-only */
/* What `record` says at its end. */
#pragma once

#include "consumerd/tools/record/output.h"
#include "consumerd/tools/record/supervise.h"

/* For a command that ran. `collector` is "" for a trace that is here. Fails if the trace is cut, or
 * lacks packets that could not be stored. */
int nd_record_summarize(const struct nd_record_options *options,
			const struct nd_record_output *output, const char *collector,
			const struct nd_outcome *outcome, struct nd_error *err);
