/* SPDX-License-Identifier: GPL-2.0-only */
/* A status in Prometheus's text format. The labels are node, sink and cause, so the number of
 * series does not grow with sessions or streams. docs/monitoring.md lists them. */
#pragma once

#include "consumerd/engine/status.h"

enum {
	/* A node's further sinks are added up as sink="other". */
	ND_MAX_SINK_LABELS = 32
};

/* The caller frees `*text`, after a failure too. */
int nd_metrics_text(const struct nd_status *status, char **text, struct nd_error *err);
