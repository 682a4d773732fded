/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/engine/placement/plan.h"

#include <stdio.h>

/* For people: the settings, a table with a row for each node, then the plan's notes. */
void nd_plan_print(const struct nd_plan *plan, FILE *out);

/* What is claimed at start, and where the service listens. */
void nd_plan_print_service(const struct nd_plan *plan, FILE *out);
