/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/engine/placement/plan.h"

#include <json.h>

/* For scripts, which rely on the names in docs/configuration.md: add fields, never change one.
 * The caller owes json_object_put. */
json_object *nd_plan_to_json(const struct nd_plan *plan);
