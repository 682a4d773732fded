/* SPDX-License-Identifier: GPL-2.0-only */
/* What the control socket answers with. Scripts read it through `status --json`, so fields may be
 * added but never renamed or removed; docs/monitoring.md lists them. */
#pragma once

#include "consumerd/engine/status.h"

#include <json-c/json.h>

/* Valid JSON whatever bytes a name holds. The caller puts it; NULL if memory runs out. */
json_object *nd_status_to_json(const struct nd_status *status);
