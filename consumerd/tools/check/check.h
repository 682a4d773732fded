/* SPDX-License-Identifier: GPL-2.0-only */
/* The two forms in which `numadrain check` shows a plan. */
#pragma once

#include "consumerd/engine/placement/plan.h"

#include <json.h>
#include <stdio.h>

/* plan_print.c */

/* For people: the settings, a table with a row for each node, then the plan's notes. */
void nd_plan_print(const struct nd_plan *plan, FILE *out);

/* What is claimed at start, and where the service listens. */
void nd_plan_print_service(const struct nd_plan *plan, FILE *out);

/* plan_json.c */

/* For scripts, which rely on the names in docs/configuration.md: add fields, never change one.
 * The caller owes json_object_put. */
json_object *nd_plan_to_json(const struct nd_plan *plan);
