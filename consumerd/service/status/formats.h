/* SPDX-License-Identifier: GPL-2.0-only */
/* The two forms in which a status is given out. */
#pragma once

#include "consumerd/engine/status.h"

#include <json-c/json.h>

/* status_json.c: what the control socket answers with. Scripts read it through `status --json`, so
 * fields may be added but never renamed or removed; docs/monitoring.md lists them. */

/* Valid JSON whatever bytes a name holds. The caller puts it; NULL if memory runs out. */
json_object *nd_status_to_json(const struct nd_status *status);

/* metrics_text.c: a status in Prometheus's text format. The labels are node, sink and cause, so the
 * number of series does not grow with sessions or streams. docs/monitoring.md lists them. */

enum {
	/* A node's further sinks are added up as sink="other". */
	ND_MAX_SINK_LABELS = 32,
	ND_MAX_HOST_LABELS = 2000,
};

/* The caller frees `*text`, after a failure too. */
int nd_metrics_text(const struct nd_status *status, char **text, struct nd_error *err);
